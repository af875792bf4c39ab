#pragma once

#include <filesystem>

namespace kindling::detail {

/// Creates a folder to write to, and keeps other trainers out of it. The lock ends with the process, however that ends.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_;
};

}  // namespace kindling::detail

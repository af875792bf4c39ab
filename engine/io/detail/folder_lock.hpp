#pragma once

#include <filesystem>

namespace kindling::detail {

/// Creates a folder to write to, and keeps other trainers out of it. The lock ends with the process, however that ends.
class FolderLock {
 public:
  /// Those that ask for a shared lock keep out only one that does not.
  explicit FolderLock(const std::filesystem::path& folder, bool is_shared = false);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_;
};

}  // namespace kindling::detail

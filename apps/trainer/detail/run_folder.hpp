#pragma once

#include <filesystem>

namespace kindling::trainer::detail {

/// `runs/<config name>-<time>`, with a number added if that is taken.
std::filesystem::path default_run_folder(const std::filesystem::path& config);

/// Throws if `folder` holds a run, or is no folder. It changes nothing.
void require_no_run(const std::filesystem::path& folder);

/// Creates a run's folder, and keeps other trainers out of it. The lock ends with the process, however that ends.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_;
};

}  // namespace kindling::trainer::detail

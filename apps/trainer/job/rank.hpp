#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include <kindling/apps/trainer/job/job.hpp>
#include <kindling/engine/io/detail/folder_lock.hpp>

namespace kindling::trainer::detail {

/// This process's part in a command that writes a run's folder. The folder is the first rank's alone, and the others
/// need not even see it.
class Rank {
 public:
  /// Only the first rank's `folder` counts.
  Rank(bool resumes, std::shared_ptr<ProcessGroup> group, const std::filesystem::path& folder);

  [[nodiscard]] bool is_first() const { return group_->rank() == 0; }
  [[nodiscard]] const std::filesystem::path& folder() const noexcept { return folder_; }
  /// The job for that config in this folder. If it resumes a run, it has that run's preprocessing, and its values for
  /// the keys that the config leaves out. It is collective.
  [[nodiscard]] std::unique_ptr<Job> make_job(const Document& config, const Registry& registry,
                                              JobOptions options = {}) const;

  /// Locks the folder, and shows the plan. Returns whether there is a run to resume.
  bool open_folder(const Job& job);

 private:
  void check_folder() const;

  bool resumes_;
  std::shared_ptr<ProcessGroup> group_;
  std::optional<kindling::detail::FolderLock> lock_;
  std::filesystem::path folder_;
};

}  // namespace kindling::trainer::detail

#include <kindling/apps/trainer/job/rank.hpp>

#include <iostream>

#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/apps/trainer/run_folder/stored_run.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>

namespace kindling::trainer::detail {

Rank::Rank(bool resumes, std::shared_ptr<ProcessGroup> group, const std::filesystem::path& folder)
    : resumes_(resumes), group_(std::move(group)), folder_(group_->from_first("name the folder", folder)) {
  check_folder();  // Before the data is loaded, and again under the lock.
}

std::unique_ptr<Job> Rank::make_job(const Document& config, const Registry& registry, JobOptions options) const {
  const char* name = preprocessing_of_checkpoints(folder_);
  const StoredRun run =
      is_first() && resumes_ && holds_training(folder_) ? StoredRun::open(folder_, name, config) : StoredRun();
  const Json stored = Json::parse(group_->from_first("read the config", to_text(run.config.root())));
  const std::string preprocessing = group_->from_first("read the preprocessing", run.preprocessing);
  options.folder = folder_;
  options.group = group_;
  options.stored_config = stored;
  try {
    if (!preprocessing.empty()) options.stored = Preprocessing::parse(preprocessing, registry);
  } catch (const InputError& error) {  // A checkpoint can still tell whether the data is the same.
    warn(c10::str((folder_ / name).string(), " is fitted anew, because ", error.what()));
  }
  return std::make_unique<Job>(stored.empty() ? config : with_stored_values(config, stored, folder_), registry,
                               std::move(options));
}

bool Rank::open_folder(const Job& job) {
  if (is_first()) lock_.emplace(folder_);
  check_folder();
  if (is_first()) {
    kindling::detail::remove_unfinished_files(folder_);
    if (job.options().is_verbose) std::cerr << job.plan();
    job.tell("folder     " + folder_.string());
  }
  return group_->from_first("open the folder", is_first() && holds_run(folder_) ? "resume" : "") == "resume";
}

void Rank::check_folder() const {
  if (std::error_code ignored; is_first() && std::filesystem::exists(folder_ / run_file::sweep, ignored))
    throw InputError(folder_.string(), " holds a sweep; choose another folder with --out");
  if (is_first()) resumes_ ? void(holds_run(folder_)) : require_no_run(folder_);
}

}  // namespace kindling::trainer::detail

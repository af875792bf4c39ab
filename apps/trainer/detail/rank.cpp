#include <kindling/apps/trainer/detail/rank.hpp>

#include <iostream>

#include <kindling/apps/trainer/detail/failure.hpp>
#include <kindling/apps/trainer/detail/output_file.hpp>
#include <kindling/apps/trainer/detail/run_folder.hpp>
#include <kindling/apps/trainer/detail/standard_streams.hpp>
#include <kindling/apps/trainer/detail/stored_run.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/distributed/launch.hpp>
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
    print_line(std::cerr << job.plan(), "folder     " + folder_.string());
  }
  return group_->from_first("open the folder", is_first() && holds_run(folder_) ? "resume" : "") == "resume";
}

void Rank::check_folder() const {
  if (std::error_code ignored; is_first() && std::filesystem::exists(folder_ / run_file::sweep, ignored))
    throw InputError(folder_.string(), " holds a sweep; choose another folder with --out");
  if (is_first()) resumes_ ? void(holds_run(folder_)) : require_no_run(folder_);
}

int on_ranks(const Arguments& arguments, const Registry& registry, const std::filesystem::path& default_folder,
             const std::function<int(Rank&, Job&)>& work) {
  const Document document = read_config(arguments);
  const auto folder = arguments.out.empty() ? default_folder : arguments.out;
  if (is_trainers_own(folder) && !holds_run(folder))
    throw InputError("--out ", folder.string(), " is a part of another run's folder; choose another");
  // The ranks start with what the run has stored of its device and its timeout, as far as they see its folder.
  const bool sees_run =
      arguments.resume && holds_training(folder) && std::filesystem::exists(folder / run_file::config);
  const Recipe recipe = read_recipe(
      sees_run ? with_stored_values(document, Document(folder / run_file::config).root(), folder) : document, registry);
  const int ranks = arguments.nproc.value_or(1);
  if (ranks > 1) {
    recipe.device.use(
        [&](const std::string& name) { kindling::detail::require_device_for_each(choose_device(name), ranks); });
  }
  if (const auto status = launch_ranks(ranks, arguments.argv)) return *status;
  const auto group = join_group(recipe.group);
  if (group->rank() != 0) set_warning_sink(nullptr);  // They would repeat the first one's.
  try {
    Rank rank(arguments.resume, group, folder);
    return work(rank, *rank.make_job(document, registry, {.check_sync = arguments.check_sync}));
  } catch (...) {
    // The message comes first, because taking the group down may hang, or end the process.
    const std::exception_ptr failure = with_remedies(std::current_exception(), recipe);
    const int status = report_failure(failure);
    group->announce_failure(describe(failure));
    return status;
  }
}

}  // namespace kindling::trainer::detail

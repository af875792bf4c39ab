#include <kindling/apps/trainer/detail/rank.hpp>

#include <iostream>

#include <kindling/apps/trainer/detail/failure.hpp>
#include <kindling/apps/trainer/detail/run_folder.hpp>
#include <kindling/apps/trainer/detail/standard_streams.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/distributed/launch.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::trainer::detail {

Rank::Rank(bool resumes, std::shared_ptr<ProcessGroup> group, const std::filesystem::path& folder)
    : resumes_(resumes), group_(std::move(group)), folder_(group_->from_first("name the folder", folder)) {
  check_folder();  // Before the data is loaded, and again under the lock.
}

std::optional<Preprocessing> Rank::stored_preprocessing(const Registry& registry) const {
  const auto path = folder_ / run_file::preprocessing;
  const bool is_stored = is_first() && resumes_ && holds_training(folder_) && std::filesystem::exists(path);
  const std::string text =
      group_->from_first("read the preprocessing",
                         is_stored ? kindling::detail::InputFile(path).read_rest(Preprocessing::most_bytes) : "");
  if (text.empty()) return std::nullopt;
  try {
    return Preprocessing::parse(text, registry);
  } catch (const InputError& error) {  // A checkpoint can still tell whether the data is the same.
    warn(c10::str(path.string(), " is fitted anew, because ", error.what()));
    return std::nullopt;
  }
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
             int (*work)(Rank&, Job&)) {
  const Document document = read_config(arguments);
  const Recipe recipe = read_recipe(document, registry);
  const int ranks = arguments.nproc.value_or(1);
  if (ranks > 1) {
    recipe.device.use(
        [&](const std::string& name) { kindling::detail::require_device_for_each(choose_device(name), ranks); });
  }
  if (const auto status = launch_ranks(ranks, arguments.argv)) return *status;
  const auto group = join_group(recipe.group);
  if (group->rank() != 0) set_warning_sink(nullptr);  // They would repeat the first one's.
  try {
    Rank rank(arguments.resume, group, arguments.out.empty() ? default_folder : arguments.out);
    Job job(document, registry, {rank.folder(), arguments.check_sync, group, rank.stored_preprocessing(registry)});
    return work(rank, job);
  } catch (...) {
    // The message comes first, because taking the group down may hang, or end the process.
    const std::exception_ptr failure = with_remedies(std::current_exception(), recipe);
    const int status = report_failure(failure);
    group->announce_failure(describe(failure));
    return status;
  }
}

}  // namespace kindling::trainer::detail

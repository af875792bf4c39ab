// How a command that trains starts its ranks.
#include <kindling/apps/trainer/commands/commands.hpp>
#include <kindling/apps/trainer/job/assembly.hpp>
#include <kindling/apps/trainer/job/job.hpp>
#include <kindling/apps/trainer/run_folder/output_file.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/apps/trainer/run_folder/stored_run.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/distributed/launch.hpp>

namespace kindling::trainer::detail {

int on_ranks(const Arguments& arguments, const Registry& registry, const std::filesystem::path& default_folder,
             const std::function<int(const Document&, const JobOptions&)>& work) {
  const Document document = read_config(arguments);
  const auto folder = checked_run_folder(arguments.out.empty() ? default_folder : arguments.out);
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
    return work(document,
                {.folder = folder, .check_sync = arguments.check_sync, .group = group, .resumes = arguments.resume});
  } catch (...) {
    // The message comes first, because taking the group down may hang, or end the process.
    const std::exception_ptr failure = with_remedies(std::current_exception(), recipe);
    const int status = report_failure(failure);
    group->announce_failure(describe(failure));
    return status;
  }
}

}  // namespace kindling::trainer::detail

#include <kindling/apps/trainer/detail/resume.hpp>

#include <iostream>

#include <kindling/apps/trainer/detail/run_folder.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/handlers/checkpoint.hpp>

namespace kindling::trainer::detail {
namespace {

void require_resumable(const std::filesystem::path& folder, const Json& config) {
  const auto has = [&](const char* name) { return std::filesystem::exists(folder / name); };
  const bool has_checkpoints = !checkpoints_in(folder / run_file::checkpoints).empty();
  if (!has_checkpoints && !(has(run_file::config) && has(run_file::preprocessing)))
    throw InputError(folder.string(), " has files that a run would replace, but no run or checkpoint to resume");
  // An attempt that has left no weights may be mended, and begun again.
  if (!has(run_file::config) || (!has_checkpoints && !has(run_file::weights))) return;
  const Document earlier(folder / run_file::config);
  try {
    require_same_run(earlier.root(), Json::parse(to_text(config)));
  } catch (const InputError& error) {
    throw InputError("cannot resume the run in ", folder.string(), ": ", error.what());
  }
}

}  // namespace

void resume(Job& job, const std::filesystem::path& folder) {
  const bool is_first = job.trainer().group().rank() == 0;
  if (is_first) require_resumable(folder, job.config());
  const auto checkpoint = resume_from(folder / run_file::checkpoints, job.trainer());
  for (const auto& [key, reached] :
       {std::pair{"epochs", job.trainer().epoch()}, {"iterations", job.trainer().iteration()}}) {
    if (const Json& limit = job.config()["train"][key]; !limit.is_null() && limit < reached)
      throw InputError("train.", key, " is ", to_text(limit), ", but the run in ", folder.string(), " has reached ",
                       reached);
  }
  if (!is_first) return;
  std::cerr << "resuming   "
            << (checkpoint ? c10::str("after iteration ", job.trainer().iteration(), ", from ", checkpoint->string())
                           : "from the beginning, as there is no checkpoint")
            << '\n';
  kindling::detail::remove_unfinished_files(folder);
  std::filesystem::remove(folder / run_file::summary);  // It no longer holds.
}

}  // namespace kindling::trainer::detail

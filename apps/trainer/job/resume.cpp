#include <kindling/apps/trainer/job/resume.hpp>

#include <fstream>

#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/engine/update/schedule.hpp>
#include <kindling/handlers/checkpoint.hpp>

namespace kindling::trainer::detail {
namespace {

void require_resumable(const Job& job, const std::filesystem::path& folder) {
  const auto has = [&](const char* name) { return std::filesystem::exists(folder / name); };
  if (checkpoints_in(folder / run_file::checkpoints).empty() &&
      !(has(run_file::config) && has(run_file::preprocessing)))
    throw InputError(folder.string(), " has files that a run would replace, but no run or checkpoint to resume");
  if (!holds_training(folder)) return;
  try {
    job.require_stored_inputs();
  } catch (const InputError& error) {
    throw InputError("cannot resume the run in ", folder.string(), ": ", error.what());
  }
}

// For a run that has weights, and no checkpoint to go on from.
Json summary_if_finished(const Job& job, const std::filesystem::path& folder) {
  Json summary = stored_summary(folder);
  bool is_finished =
      job.has_stored_inputs() && std::filesystem::exists(folder / run_file::config) &&
      (summary.value("status", Json()) == "completed" || summary.value("stopped_by", Json()) == "early_stopping");
  for (const char* limit : {"/train/epochs", "/train/iterations"}) {
    const Json::json_pointer key(limit);
    is_finished = is_finished && Document(folder / run_file::config).root().value(key, Json()) == job.config().at(key);
  }
  if (!is_finished) {
    throw InputError("the run in ", folder.string(),
                     " has no whole checkpoint to go on from, and beginning again would ",
                     "replace its weights; choose another folder with --out, and set model.weights to start from them");
  }
  job.tell("resuming   nothing, as the run has finished");
  return summary;
}

// The checkpoint may be older than the exported weights, which a shorter run would replace.
void require_limits_ahead(Job& job, const std::filesystem::path& folder) {
  const Json summary = stored_summary(folder);
  for (auto [key, reached] : {std::pair{"epochs", job.trainer().epoch()}, {"iterations", job.trainer().iteration()}}) {
    if (const Json stored = summary.value(key, Json()); stored.is_number())
      reached = std::max(reached, stored.get<int64_t>());
    if (const Json& limit = job.config()["train"][key]; !limit.is_null() && limit < reached)
      throw InputError("train.", key, " is ", to_text(limit), ", but the run in ", folder.string(), " has reached ",
                       reached);
  }
}

// A schedule would refuse by itself, but only once the run has begun and its summary is gone.
void require_more_to_train(Job& job, const std::filesystem::path& folder) {
  const bool is_longer =
      job.iterations_within(job.recipe().limits) > job.iterations_within(job.trainer().state().limits);
  if (!is_longer) return;
  if (std::ranges::any_of(job.handlers().stoppers, &EarlyStopping::has_stopped)) {
    throw InputError("the run in ", folder.string(),
                     " has stopped early, so more epochs would not train; to go on, raise ",
                     "the patience of early_stopping, or remove that handler");
  }
  if (std::ranges::none_of(job.trainer().attached<Schedule>(), &Schedule::has_ended)) return;
  // The weights of a refit have trained on the rows that the new run would validate on.
  const std::string start =
      job.refits() ? "train anew for that many" : "set model.weights to " + (folder / run_file::weights).string();
  throw InputError("the schedule of the run in ", folder.string(),
                   " has ended, so more epochs would hardly train; to go on ",
                   "with a new schedule, choose another folder with --out, and ", start);
}

}  // namespace

Json stored_summary(const std::filesystem::path& folder) {
  const Json summary = Json::parse(std::ifstream(folder / run_file::summary), nullptr, /*allow_exceptions=*/false);
  return summary.is_object() && summary.value("status", Json()) != "failed" ? summary : Json::object();
}

int64_t exported_iteration(const std::filesystem::path& folder) {
  const Json iterations = stored_summary(folder).value("iterations", Json());
  return iterations.is_number() && std::filesystem::exists(folder / run_file::weights) ? iterations.get<int64_t>() : 0;
}

std::optional<Json> resume(Job& job, const std::filesystem::path& folder) {
  ProcessGroup& group = job.trainer().group();
  const bool is_first = group.rank() == 0;
  if (is_first) require_resumable(job, folder);
  const bool has_weights =
      group.from_first("look for weights",
                       is_first && std::filesystem::exists(folder / run_file::weights) ? "yes" : "") == "yes";
  const auto checkpoint =
      kindling::detail::resume_from(folder / run_file::checkpoints, job.trainer(), /*may_begin=*/!has_weights);
  if (!checkpoint && has_weights) return std::make_optional(is_first ? summary_if_finished(job, folder) : Json());
  if (!is_first) return std::nullopt;
  if (checkpoint) require_limits_ahead(job, folder);
  if (checkpoint) require_more_to_train(job, folder);
  job.tell(checkpoint
               ? c10::str("resuming   after iteration ", job.trainer().iteration(), ", from ", checkpoint->string())
               : "resuming   from the beginning, as there is no checkpoint");
  return std::nullopt;
}

}  // namespace kindling::trainer::detail

#include <kindling/apps/trainer/job/training.hpp>

#include <chrono>

#include <kindling/apps/trainer/job/assembly.hpp>
#include <kindling/apps/trainer/job/explanation.hpp>
#include <kindling/apps/trainer/job/rank.hpp>
#include <kindling/apps/trainer/job/refit.hpp>
#include <kindling/apps/trainer/job/resume.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/apps/trainer/run_folder/weights_file.hpp>
#include <kindling/engine/base/detail/frozen_source.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/handlers/checkpoint.hpp>
#include <kindling/handlers/nan_guard.hpp>
#include <kindling/handlers/report.hpp>
#include <kindling/handlers/signals.hpp>

namespace kindling::trainer::detail {
namespace {

void complete_report(Report& report, const Json& summary, const Json& config) {
  report.set_status(summary["status"], summary.value("error", ""));
  report.set_fact("device", summary["device"]);
  report.set_fact("step", summary["step"]);
  report.set_fact("selected epoch", to_text(summary["selected_epoch"]));
  if (summary.contains("refit")) report.set_fact("refit", summary["refit"]["note"]);
  for (const auto& [set, rows] : summary["rows"].items()) {
    if (rows > 0) report.set_fact(c10::str("rows (", set, ')'), kindling::detail::with_commas(rows));
  }
  for (const auto& [name, value] : summary["metrics"].items()) {
    if (name.starts_with("test/") && value.is_number()) report.set_fact(name, c10::str(value.get<double>()));
  }
  report.set_section("Config", to_text(config, 2));
  report.write();
}

// The run has succeeded by now, whatever becomes of this.
void explain_in_reports(Job& job) {
  const RunHandlers handlers = job.handlers();
  if (handlers.reports.empty()) return;
  try {
    const bool shows_cells = std::ranges::any_of(job.config()["handlers"], [](const Json& each) {
      return each["type"] == "report" && each.value("cells", false);
    });
    const int64_t batch_size = std::min(job.recipe().batch_size.value, job.data().splits().train.rows());
    const int64_t samples = job.trainer().iteration() * batch_size / job.options().group->size();
    const std::string cards = explain_table(job.model(), job.data(), samples, shows_cells);
    for (Report* report : handlers.reports) kindling::detail::set_explanation(*report, cards);
  } catch (const std::exception&) {
    warn("the report does not explain the model: " + describe(std::current_exception()));
  }
}

Json summary_of(const Job& job, Json outcome) {
  outcome.update(job.summary());
  return outcome;
}

Json write_summary(Job& job, const std::filesystem::path& folder, const Json& summary) {
  kindling::detail::write_file(folder / run_file::summary, to_text(summary, 2) + '\n');
  for (const RunHandlers handlers = job.handlers(); Report* report : handlers.reports)
    complete_report(*report, summary, job.config());
  return summary;
}

// The two fits of a run have their own preprocessings, and the folder never pairs one with the other's weights.
void export_weights(const Job& job, const std::filesystem::path& folder) {
  if (const auto file = folder / run_file::preprocessing;
      std::filesystem::exists(folder / run_file::first_preprocessing)) {
    std::filesystem::remove(folder / run_file::weights);
    kindling::detail::write_file(file, job.preprocessing());
  }
  write_run_weights(folder, job.model());
}

bool is_divergence(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Diverged&) {
    return true;
  } catch (...) {
    return false;
  }
}

// For a run that has diverged. Returns the end of its error.
std::string keep_good_weights(Job& job, const std::filesystem::path& folder) {
  if (const auto epoch = job.selection().restore_best()) {
    export_weights(job, folder);
    return c10::str(". The weights of epoch ", *epoch, ", the best by ", job.selection().rule(), ", are exported");
  }
  const auto checkpoints = checkpoints_in(folder / run_file::checkpoints);
  std::string words = checkpoints.empty() ? ". No checkpoint has been saved"
                                          : ". The last good checkpoint is " + checkpoints.back().string() +
                                                ", which eval and predict take with --checkpoint";
  if (std::filesystem::exists(folder / run_file::weights))
    words += ". The exported weights are still those from before --resume";
  if (const std::string better = job.epochs().better_epoch(); !better.empty())
    words += ". The last whole epoch had " + better;
  return words;
}

bool awaits_refit(Job& job) {
  const Json outcome = job.outcome();
  return job.refits() && outcome["status"] != "interrupted" && outcome.value("stopped_by", "") != "time_limit";
}

// Trains, exports, and returns the first rank's summary. A failure is written into the summary, and thrown.
Json run_to_end(const Rank& rank, Job& job) {
  const auto& folder = rank.folder();
  // The checkpoint may be older than the exported weights. They and their summary stay until the run has caught up.
  const int64_t exported = rank.is_first() ? exported_iteration(folder) : 0;
  const auto may_replace = [&] { return rank.is_first() && job.trainer().iteration() >= exported; };
  if (may_replace()) std::filesystem::remove(folder / run_file::summary);  // An earlier attempt's no longer holds.
  try {
    job.train();
    job.selection().settle(job.data());
    if (may_replace()) export_weights(job, folder);
  } catch (...) {
    const std::exception_ptr failure = with_remedies(std::current_exception(), job.recipe());
    std::string cause = describe(failure);
    try {
      if (may_replace() && is_divergence(failure)) cause += keep_good_weights(job, folder);
      if (may_replace()) write_summary(job, folder, summary_of(job, {{"status", "failed"}, {"error", cause}}));
    } catch (const Error& error) {
      warn(error.what());
    }
    throw Error(cause);  // Whatever it was, it is now a failure while running.
  }
  if (!rank.is_first()) return {};
  if (may_replace()) {
    if (job.trainer().state().status != Status::interrupted) explain_in_reports(job);
    if (!awaits_refit(job)) return write_summary(job, folder, summary_of(job, job.outcome()));
    return write_summary(job, folder, summary_of(job, {{"status", "interrupted"}}));  // Should the refit be killed.
  }
  warn(c10::str("the run has stopped at iteration ", job.trainer().iteration(),
                ", so the weights and the summary of iteration ", exported, " are kept"));
  return stored_summary(folder);
}

// How one fit has ended. Only the first rank has the summary.
struct Fit {
  Json summary;
  bool has_trained = false;
  /// The signal that any rank has had, or 0.
  int signal = 0;
  /// Further signals must not end the process while the result is printed.
  std::unique_ptr<InterruptOnSignal> signals{};
};

Fit fit(Rank& rank, Job& job) {
  auto signals = job.options().stops_on_signal ? std::make_unique<InterruptOnSignal>(job.trainer()) : nullptr;
  const auto signal = [&] { return signals ? signals->signal() : 0; };
  const std::optional<Json> finished = rank.open_folder(job) ? resume(job, rank.folder()) : std::nullopt;
  Fit result{finished.value_or(Json()), !finished};
  if (!finished) {
    if (signal() != 0) job.trainer().interrupt();  // Loading a checkpoint has dropped the request.
    if (rank.is_first())
      job.write_inputs();  // If this fails, no summary is written, which would make the folder a run's.
    result.summary = run_to_end(rank, job);
  }
  for (const std::string& theirs : job.trainer().group().gather("end the fit", std::to_string(signal())))
    result.signal = std::max(result.signal, std::stoi(theirs));
  result.signals = std::move(signals);
  return result;
}

// Until it has ended, the folder has the first fit's weights.
Fit refit(const Rank& rank, Job& first, Rank& inner, Job& job) {
  Fit result = fit(inner, job);
  if (!rank.is_first()) return result;
  if (result.summary["status"] != "completed") {
    Json outcome{{"status", result.summary["status"]}};
    if (result.summary.contains("stopped_by")) outcome["stopped_by"] = result.summary["stopped_by"];
    result.summary = write_summary(first, rank.folder(), summary_of(first, outcome));
    return result;
  }
  if (!result.has_trained)
    kindling::detail::load_saved(job.model(), job.model().tensors(), read_run_weights(inner.folder()));
  export_weights(job, rank.folder());
  result.summary =
      write_summary(first, rank.folder(), summary_with_refit(summary_of(first, first.outcome()), result.summary));
  return result;
}

}  // namespace

Ending train(const Document& config, const Registry& registry, const JobOptions& options,
             const std::function<void(Job&, const Ending&)>& on_end) {
  Rank rank(options.resumes, options.group, options.folder);
  const std::unique_ptr<Job> first = rank.make_job(config, registry, options);
  Job& job = *first;
  const auto& folder = rank.folder();
  const auto began = std::chrono::steady_clock::now();
  std::optional<Rank> inner;
  std::unique_ptr<Job> second;
  Fit result = fit(rank, job);
  ProcessGroup& group = job.trainer().group();
  const bool is_pending = rank.is_first() && result.has_trained && awaits_refit(job) && result.signal == 0 &&
                          result.summary["iterations"] == job.trainer().iteration();
  if (group.from_first("begin the refit", is_pending ? "yes" : "") == "yes") {
    result.signals.reset();
    job.tell("refit      with the validation rows too");
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - began;
    inner.emplace(/*resumes=*/true, job.options().group, folder / run_file::refit);
    second = make_refit(job, spent.count(), *inner, registry);
    result = refit(rank, job, *inner, *second);
  }
  if (rank.is_first() && job.refits() && result.summary.value("stopped_by", "") == "time_limit")
    warn("the time ran out before the refit had ended, so the first fit is exported; --resume goes on");
  const bool was_interrupted = job.trainer().state().status == Status::interrupted ||
                               (rank.is_first() && result.summary["status"] == "interrupted");
  Ending ending{result.summary, was_interrupted, (second ? *second : job).trainer().iteration()};
  if (rank.is_first() && on_end) on_end(job, ending);
  // A launcher ends the other ranks when one exits with a signal's status, so none does until all is written.
  const int status = was_interrupted && result.signal != 0 ? 128 + result.signal : 0;
  ending.status = std::stoi(group.from_first("end the run", std::to_string(status)));
  return ending;
}

}  // namespace kindling::trainer::detail

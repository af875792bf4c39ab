// The command "train".
#include <iostream>

#include <kindling/apps/trainer/detail/assembly.hpp>
#include <kindling/apps/trainer/detail/closing_words.hpp>
#include <kindling/apps/trainer/detail/explanation.hpp>
#include <kindling/apps/trainer/detail/failure.hpp>
#include <kindling/apps/trainer/detail/rank.hpp>
#include <kindling/apps/trainer/detail/resume.hpp>
#include <kindling/apps/trainer/detail/run_folder.hpp>
#include <kindling/apps/trainer/detail/standard_streams.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/io/safetensors.hpp>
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
  report.set_fact("exported epoch", to_text(summary["selected_epoch"]));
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
void explain_in_reports(const Job& job) {
  const RunHandlers handlers = job.handlers();
  if (handlers.reports.empty()) return;
  try {
    const std::string cards = explain_table(job.model(), job.data());
    for (Report* report : handlers.reports) kindling::detail::set_explanation(*report, cards);
  } catch (const std::exception&) {
    warn("the report does not explain the model: " + describe(std::current_exception()));
  }
}

Json write_summary(Job& job, const std::filesystem::path& folder, Json summary) {
  summary.update(job.summary());
  kindling::detail::write_file(folder / run_file::summary, to_text(summary, 2) + '\n');
  for (const RunHandlers handlers = job.handlers(); Report* report : handlers.reports)
    complete_report(*report, summary, job.config());
  return summary;
}

std::string how_to_go_on(Job& job, const std::filesystem::path& folder) {
  const bool is_saved = !job.handlers().checkpoints.empty();
  return c10::str("interrupted after iteration ", job.trainer().iteration(),
                  is_saved ? "; to continue, add --resume --out " + folder.string()
                           : "; checkpoints are off, so it cannot be continued");
}

void export_weights(const Job& job, const std::filesystem::path& folder) {
  write_safetensors(folder / run_file::weights, {job.model().tensors(), {{"format", "pt"}}});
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
      if (may_replace()) write_summary(job, folder, {{"status", "failed"}, {"error", cause}});
    } catch (const Error& error) {
      warn(error.what());
    }
    throw Error(cause);  // Whatever it was, it is now a failure while running.
  }
  if (!rank.is_first()) return {};
  if (may_replace()) {
    if (job.trainer().state().status != Status::interrupted) explain_in_reports(job);
    return write_summary(job, folder, job.outcome());
  }
  warn(c10::str("the run has stopped at iteration ", job.trainer().iteration(),
                ", so the weights and the summary of iteration ", exported, " are kept"));
  return stored_summary(folder);
}

void print_result(Json summary, const std::filesystem::path& folder) {
  summary.erase("epoch_seconds");
  summary["folder"] = folder.string();
  print_line(std::cout, to_text(summary));
  std::cout.flush();
}

Ending train_rank(Rank& rank, Job& job, bool prints_result) {
  const auto& folder = rank.folder();
  const InterruptOnSignal signals(job.trainer());
  std::optional<Json> summary = rank.open_folder(job) ? resume(job, folder) : std::nullopt;
  if (!summary) {
    if (signals.signal() != 0) job.trainer().interrupt();  // Loading a checkpoint has dropped the request.
    if (rank.is_first())
      job.write_inputs();  // If this fails, no summary is written, which would make the folder a run's.
    summary = run_to_end(rank, job);
  }
  const bool was_interrupted = job.trainer().state().status == Status::interrupted;
  if (rank.is_first() && prints_result) {
    print_result(*summary, folder);
    if (was_interrupted) {
      print_line(std::cerr, how_to_go_on(job, folder));
    } else {
      print_closing_words(headline_of(*summary, job.selection().rule()), summary->value("metrics", Json::object()),
                          folder, job.config()["data"]);
    }
  }
  // A launcher ends the other ranks when one exits with a signal's status, so none does until all is written.
  int signal = 0;
  for (const std::string& theirs : job.trainer().group().gather("end the run", std::to_string(signals.signal())))
    signal = std::max(signal, std::stoi(theirs));
  return {*summary, was_interrupted && signal != 0 ? 128 + signal : 0};
}

}  // namespace

int train(const Arguments& arguments, const Registry& registry) {
  const auto& config = arguments.subject;
  return on_ranks(arguments, registry, arguments.resume ? latest_run_folder(config) : default_run_folder(config),
                  [](Rank& rank, Job& job) { return train_rank(rank, job, /*prints_result=*/true).status; });
}

Ending train_in_folder(const Document& document, const Registry& registry, const std::filesystem::path& folder) {
  JobOptions options{folder};
  Rank rank(/*resumes=*/true, options.group, folder);
  options.stored = rank.stored_preprocessing(registry);
  options.splits = load_splits(read_recipe(document, registry), options.stored ? options.stored->reader : nullptr);
  Job job(document, registry, std::move(options));
  return train_rank(rank, job, /*prints_result=*/false);
}

}  // namespace kindling::trainer::detail

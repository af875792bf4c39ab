#include <kindling/apps/trainer/catalogue/built_in.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/handlers/checkpoint.hpp>
#include <kindling/handlers/early_stopping.hpp>
#include <kindling/handlers/nan_guard.hpp>
#include <kindling/handlers/nvtx_ranges.hpp>
#include <kindling/handlers/progress.hpp>
#include <kindling/handlers/time_limit.hpp>
#include <kindling/handlers/timer.hpp>
#include <kindling/handlers/weight_average.hpp>

namespace kindling::trainer::detail {
namespace {

// The validation loss, or without validation data the training loss.
std::string default_metric(const Run& run) { return run.goals.contains("val/loss") ? "val/loss" : "train/loss"; }

HandlerFactory read_checkpoint_keys(Section& section) {
  CheckpointOptions options;
  options.when = every_key(section, "save");
  options.keep = section.get("keep", options.keep, "How many of the latest to keep.", {.at_least = 1});
  options.keep_best =
      section.get("keep_best", options.keep_best, "How many to keep for their metric.", {.at_least = 0});
  options.min_seconds =
      section.get("min_seconds", options.min_seconds,
                  "Passes over a save until this many seconds have gone by since the last one.", {.at_least = 0});
  return [options, monitor = metric_keys(section)](const Run& run) {
    kindling::detail::require_savable(*run.optimizer);
    CheckpointOptions own = options;
    own.monitor = monitor(run);
    run.trainer.attach(Checkpoint(run.folder / run_file::checkpoints, own));
  };
}

HandlerFactory read_early_stopping(Section& section) {
  const auto monitor = monitor_keys(section, {});
  const auto patience = section.get("patience", EarlyStoppingOptions().patience,
                                    "Stops after this many epochs in a row without improvement.", {.at_least = 1});
  return [=](const Run& run) { run.trainer.attach(EarlyStopping({monitor(run), patience})); };
}

HandlerFactory read_time_limit(Section& section) {
  const std::chrono::duration<double> limit(section.required<double>("seconds", "The limit.", {.above = 0}));
  return [=](const Run& run) { run.trainer.attach(TimeLimit(limit)); };
}

HandlerFactory read_weight_average(Section& section) {
  WeightAverageOptions options;
  options.decay =
      section.get("decay", options.decay, "The old average's share at each step.", {.at_least = 0, .below = 1});
  options.ramp_up =
      section.get("ramp_up", options.ramp_up, "Whether the decay begins low, so that the first weights fade.");
  return [=](const Run& run) { run.trainer.attach(WeightAverage(run.model, options)); };
}

}  // namespace

Trigger every_key(Section& section, const std::string& verb) {
  const auto every = section.optional<int64_t>(
      "every", "Also " + verb + " once in this many iterations, not only after each epoch.", {.at_least = 1});
  return every ? iteration_completed.every(*every) | epoch_completed : epoch_completed;
}

MonitorOptions monitor_of(const Run& run, const std::string& name) {
  const auto found = run.goals.find(name);
  if (found == run.goals.end()) {
    std::vector<std::string> known;
    known.reserve(run.goals.size());
    for (const auto& each : run.goals) known.push_back(each.first);
    throw InputError("this run has no metric \"", name, "\"; it has ", kindling::detail::join(known));
  }
  if (!found->second)
    throw InputError("\"", name,
                     "\" is not one number that is better the higher or the lower it is, so it cannot be followed");
  constexpr std::string_view own = "train/";
  return {name.substr(name.starts_with(own) ? own.size() : 0), found->second};
}

std::string logged_name(const Run& run, const MonitorOptions& monitor) {
  return run.goals.contains("train/" + monitor.metric) ? "train/" + monitor.metric : monitor.metric;
}

MonitorFactory metric_keys(Section& section) {
  const auto metric = section.optional<std::string>(
      "metric", "The value to follow, under its logged name. By default val/loss, or with no validation train/loss.");
  const auto goal = section.choice<std::optional<Goal>>(
      "goal", {{"auto", std::nullopt}, {"minimize", Goal::minimize}, {"maximize", Goal::maximize}},
      "Which way it gets better. By default, the metric's own way.");
  return [=](const Run& run) {
    const MonitorOptions own = monitor_of(run, metric.value_or(default_metric(run)));
    return MonitorOptions{own.metric, goal ? goal : own.goal};
  };
}

MonitorFactory monitor_keys(Section& section, const MonitorOptions& defaults) {
  const MonitorFactory metric = metric_keys(section);
  const auto threshold =
      section.get("threshold", defaults.threshold, "An improvement must be larger than this.", {.at_least = 0});
  const auto relative =
      section.get("relative", defaults.relative, "Whether the threshold is a share of the best value.");
  return [=](const Run& run) {
    const MonitorOptions own = metric(run);
    return MonitorOptions{own.metric, own.goal, threshold, relative};
  };
}

void add_handlers(Catalogue<HandlerFactory>& handlers) {
  handlers.add("progress", "A progress bar on stderr, or plain lines where that is no terminal.",
               [](Section&) { return [](const Run& run) { run.trainer.attach(Progress()); }; });
  handlers.add("nan_guard", "Fails the run when its loss or its weights are no longer finite.", [](Section& section) {
    NanGuardOptions options;
    options.every =
        section.get("every", options.every, "The flag is asked for once in this many iterations.", {.at_least = 1});
    return [options](const Run& run) { run.trainer.attach(NanGuard(options)); };
  });
  handlers.add("nvtx", "Marks the fetch, the step and each handler for Nsight Systems.",
               [](Section&) { return [](const Run& run) { run.trainer.attach(NvtxRanges()); }; });
  handlers.add("checkpoint", "Saves the run in checkpoints/, for --resume.", read_checkpoint_keys);
  handlers.add("early_stopping", "Ends the run when a metric stops improving.", read_early_stopping);
  handlers.add("time_limit", "Ends the run after some wall time. --resume goes on from there.", read_time_limit);
  handlers.add("weight_average", "Validates and exports a moving average of the weights.", read_weight_average);
  handlers.add("timer", "Logs each epoch's training time, as time/epoch.",
               [](Section&) { return [](const Run& run) { run.trainer.attach(Timer({.publish = "time/epoch"})); }; });
}

}  // namespace kindling::trainer::detail

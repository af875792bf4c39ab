#include <kindling/apps/trainer/detail/built_in.hpp>
#include <kindling/engine/detail/names.hpp>
#include <kindling/handlers/json_lines.hpp>
#include <kindling/handlers/nan_guard.hpp>
#include <kindling/handlers/nvtx_ranges.hpp>
#include <kindling/handlers/progress.hpp>

namespace kindling::trainer::detail {
namespace {

LoggerOptions logger_keys(Section& section) {
  const auto every = section.optional<int64_t>(
      "every", "Also log once in this many iterations, not only after each epoch.", {.at_least = 1});
  if (!every) return {};
  return {.when = iteration_completed.every(*every) | epoch_completed};
}

}  // namespace

MonitorOptions monitor_of(const Run& run, const std::string& logged_name) {
  const auto found = run.goals.find(logged_name);
  if (found == run.goals.end()) {
    std::vector<std::string> known;
    known.reserve(run.goals.size());
    for (const auto& each : run.goals) known.push_back(each.first);
    throw InputError("this run has no metric \"", logged_name, "\"; it has ", kindling::detail::join(known));
  }
  constexpr std::string_view own = "train/";
  return {logged_name.substr(logged_name.starts_with(own) ? own.size() : 0), found->second};
}

std::function<MonitorOptions(const Run&)> monitor_keys(Section& section, const MonitorOptions& defaults) {
  const auto metric = section.get("metric", defaults.metric, "The value to follow, under its logged name.");
  const auto goal = section.choice<std::optional<Goal>>(
      "goal", {{"auto", std::nullopt}, {"minimize", Goal::minimize}, {"maximize", Goal::maximize}},
      "Which way it gets better. By default, the metric's own way.");
  const auto threshold =
      section.get("threshold", defaults.threshold, "An improvement must be larger than this.", {.at_least = 0});
  const auto relative =
      section.get("relative", defaults.relative, "Whether the threshold is a share of the best value.");
  return [=](const Run& run) {
    const MonitorOptions own = monitor_of(run, metric);
    return MonitorOptions{own.metric, goal.value_or(own.goal), threshold, relative};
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
  handlers.add("jsonl", "Writes metrics.jsonl.", [](Section& section) {
    return [options = logger_keys(section)](const Run& run) {
      run.trainer.attach(JsonLinesLogger(run.folder / "metrics.jsonl", options));
    };
  });
}

}  // namespace kindling::trainer::detail

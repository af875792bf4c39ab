#pragma once

#include <optional>
#include <string>

#include <kindling/engine/base/state_dict.hpp>
#include <kindling/engine/base/value.hpp>
#include <kindling/engine/events.hpp>

namespace kindling {

class Engine;

struct MonitorOptions {
  /// A metric of the engine, or a published value.
  std::string metric = "val/loss";
  /// Whether higher or lower is better. By default it is the metric's own goal.
  std::optional<Goal> goal{};
  /// A value improves on the best one only if it is better by more than this.
  double threshold = 0;
  /// Whether the threshold is a share of the best value's magnitude.
  bool relative = false;
};

/// Follows one metric and its best value, for handlers that act on progress. NaN never counts as an improvement.
class Monitor {
 public:
  explicit Monitor(MonitorOptions options);

  /// When to `poll`: after each epoch, and after an iteration at which the metric was published.
  [[nodiscard]] Trigger trigger() const;
  /// The metric's value, once per stamp: nothing if no new one has come since the last call.
  [[nodiscard]] std::optional<double> poll(Engine& engine);
  /// Records a value, and returns whether it improves on the best so far.
  bool observe(double value);
  /// Warns if the run ended and the metric never came, which is most likely a misspelling, or has only ever been NaN.
  void warn_if_never_seen(const Engine& engine) const;

  [[nodiscard]] std::optional<double> best() const noexcept { return best_; }
  [[nodiscard]] const MonitorOptions& options() const noexcept { return options_; }
  /// The goal in the options, or else the metric's own once `poll` has seen the metric, or else `minimize`.
  [[nodiscard]] Goal goal() const noexcept { return goal_; }
  /// Whether `poll` has ever given a value.
  [[nodiscard]] bool has_seen() const noexcept { return seen_at_ >= 0; }
  [[nodiscard]] StateDict save() const;
  /// If the state was saved for another metric or goal, this warns and starts afresh.
  void load(const StateDict& state);

 private:
  MonitorOptions options_;
  Goal goal_;
  std::optional<double> best_;
  int64_t seen_at_ = -1;
};

namespace detail {
/// `engine.metric(name)`, but NaN for a metric that has seen no samples, or only ignored ones.
[[nodiscard]] Value metric_or_nan(Engine& engine, std::string_view name);
}  // namespace detail

}  // namespace kindling

#include <kindling/engine/monitor.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/engine.hpp>

namespace kindling {

Value detail::metric_or_nan(Engine& engine, std::string_view name) {
  try {
    return engine.metric(name);
  } catch (const EmptyMetric&) {
    return std::numeric_limits<double>::quiet_NaN();
  }
}

Monitor::Monitor(MonitorOptions options) : options_(std::move(options)), goal_(options_.goal.value_or(Goal::minimize)) {
  if (!(options_.threshold >= 0)) throw InputError("the threshold must not be negative, but is ", options_.threshold);
}

Trigger Monitor::trigger() const {
  return epoch_completed | iteration_completed.when([metric = options_.metric](const Engine& engine) {
    const Published* published = detail::find_named(engine.published(), metric);
    return published != nullptr && published->stamp == engine.state().stamp();
  });
}

std::optional<double> Monitor::poll(Engine& engine) {
  int64_t stamp = engine.state().global_step;
  if (const Published* published = detail::find_named(engine.published(), options_.metric)) {
    stamp = published->stamp.global_step;
  } else if (!engine.goal_of(options_.metric)) {
    return std::nullopt;  // Validation may come only every few epochs.
  }
  if (std::exchange(seen_at_, stamp) == stamp) return std::nullopt;
  goal_ = options_.goal.value_or(*engine.goal_of(options_.metric));
  const Value value = detail::metric_or_nan(engine, options_.metric);
  if (!value.is_number()) throw InputError("\"", options_.metric, "\" cannot be followed, as it is not one number");
  return value.number();
}

bool Monitor::observe(double value) {
  if (std::isnan(value)) return false;
  if (best_) {
    const double gain = goal_ == Goal::minimize ? *best_ - value : value - *best_;
    const bool scaled = options_.relative && std::isfinite(*best_);
    if (!(gain > options_.threshold * (scaled ? std::abs(*best_) : 1))) return false;
  }
  best_ = value;
  return true;
}

void Monitor::warn_if_never_seen(const Engine& engine) const {
  if (has_seen() && !best_)
    warn(c10::str("the monitored metric \"", options_.metric, "\" has only ever been NaN, so no epoch was the best"));
  if (has_seen() || engine.goal_of(options_.metric) || engine.state().status != Status::completed) return;
  auto known = engine.metric_names();
  for (const Published& published : engine.published()) known.push_back(published.name);
  warn(
      c10::str("the monitored metric \"", options_.metric, "\" never came; ", detail::suggest(options_.metric, known)));
}

StateDict Monitor::save() const {
  StateDict state;
  state.set("metric", options_.metric);
  state.set("maximizes", goal_ == Goal::maximize);
  state.set("seen_at", seen_at_);
  if (best_) state.set("best", *best_);
  return state;
}

void Monitor::load(const StateDict& state) {
  seen_at_ = state.integer("seen_at");
  best_ = state.contains("best") ? std::optional(state.number("best")) : std::nullopt;
  goal_ = state.flag("maximizes") ? Goal::maximize : Goal::minimize;
  if (state.text("metric") == options_.metric && options_.goal.value_or(goal_) == goal_) return;
  if (has_seen())
    warn(c10::str("the saved best value is of \"", state.text("metric"), "\" or of another goal, so that of \"",
                  options_.metric, "\" starts afresh"));
  *this = Monitor(options_);
}

}  // namespace kindling

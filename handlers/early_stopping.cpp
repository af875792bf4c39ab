#include <kindling/handlers/early_stopping.hpp>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

EarlyStopping::EarlyStopping(EarlyStoppingOptions options) : options_(std::move(options)), monitor_(options_.monitor) {
  detail::require_at_least("patience", options_.patience, 1);
}

void EarlyStopping::attach(Engine& engine) {
  engine.on(started, [this](Engine& e) {
    if (e.iteration() == 0) failures_ = 0;  // A restart is a new chance.
    if (has_stopped()) e.terminate_for_now();
  });
  engine.on(monitor_.trigger(), [this](Engine& e) {
    const auto value = monitor_.poll(e);
    if (!value) return;
    failures_ = monitor_.observe(*value) ? 0 : failures_ + 1;
    if (has_stopped()) e.terminate_for_now();
  });
  if (!options_.restore_best) {
    engine.on(completed, [this](Engine& e) { monitor_.warn_if_never_seen(e); });
    return;
  }
  // A gain below the threshold does not reset the patience, but those weights are still the better ones.
  const auto best = engine.attach(BestWeights({options_.monitor.metric, options_.monitor.goal}));
  engine.on(completed, [best] { best->restore(); }, {Stage::evaluation});
}

StateDict EarlyStopping::save() const {
  StateDict state;
  state.nest("monitor", monitor_.save());
  state.set("failures", failures_);
  return state;
}

void EarlyStopping::load(const StateDict& state) {
  monitor_.load(state.child("monitor"));
  failures_ = monitor_.has_seen() ? state.integer("failures") : 0;
}

}  // namespace kindling

#include <kindling/handlers/best_weights.hpp>

namespace kindling {

BestWeights::BestWeights(MonitorOptions monitor, NamedTensors weights)
    : monitor_(std::move(monitor)), given_(std::move(weights)) {}

void BestWeights::attach(Engine& engine) {
  engine_ = {engine, "the engine"};
  engine.on(started, [this] {
    if (live_weights().empty()) throw InputError("to keep the best weights, the engine must track a model");
  });
  engine.on(monitor_.trigger(), [this](Engine& e) {
    const auto score = monitor_.poll(e);
    if (!score || !monitor_.observe(*score)) return;
    stamp_ = e.state().stamp();
    copy_ = {};
    for (const auto& [key, tensor] : live_weights()) copy_.set(key, tensor);
  });
  engine.on(completed, [this](Engine& e) { monitor_.warn_if_never_seen(e); });
}

NamedTensors BestWeights::live_weights() const { return given_.empty() ? engine_->tracked_weights() : given_; }

void BestWeights::restore() {
  const AllowSync deliberate;  // After a resume, the copy is on the host.
  if (stamp_) live_weights().copy_from(weights());
}

StateDict BestWeights::save() const {
  StateDict state;
  state.nest("monitor", monitor_.save());
  state.nest("weights", copy_);
  if (stamp_) state.nest("stamp", stamp_->save());
  return state;
}

void BestWeights::load(const StateDict& state) {
  monitor_.load(state.child("monitor"));
  copy_ = state.child("weights");
  stamp_.reset();
  if (monitor_.best()) stamp_.emplace().load(state.child("stamp"));
}

}  // namespace kindling

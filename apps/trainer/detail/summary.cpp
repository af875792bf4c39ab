#include <kindling/apps/trainer/detail/summary.hpp>

#include <ATen/ops/tensor.h>

#include <kindling/handlers/timer.hpp>

namespace kindling::trainer::detail {

void add_metrics_of(Engine& engine, const std::string& prefix, Json& object) {
  for (const std::string& name : engine.metric_names()) {
    if (const Value value = engine.metric(name); value.is_number()) object[prefix + name] = value.number();
  }
}

void Summary::attach(Engine& trainer) {
  // The epoch is not over until the device has caught up.
  trainer.on(epoch_completed, [](Engine& e) { static_cast<void>(e.metric("loss")); }, {Stage::step});
  const auto timer = trainer.attach(Timer());
  trainer.on(epoch_completed, [this, timer] { epoch_seconds_.push_back(timer->last()); }, {Stage::guard});
  const auto select = [this](Engine& e) {
    if (best_ && best_->stamp() && best_->stamp() != e.state().stamp()) return;
    selected_epoch_ = e.epoch();
    add_metrics_of(e, "train/", metrics_);
    for (const Published& each : e.published()) {
      if (each.value.is_number()) metrics_[each.name] = each.value.number();
    }
  };
  trainer.on(epoch_completed, select, {Stage::logging});
}

StateDict Summary::save() const {
  StateDict state;
  state.set("epoch_seconds", at::tensor(epoch_seconds_, at::kDouble));
  state.set("selected_epoch", selected_epoch_);
  state.set("metrics", to_text(metrics_));
  return state;
}

void Summary::load(const StateDict& state) {
  const at::Tensor seconds = state.tensor("epoch_seconds").contiguous();
  epoch_seconds_.assign(seconds.const_data_ptr<double>(), seconds.const_data_ptr<double>() + seconds.numel());
  selected_epoch_ = state.integer("selected_epoch");
  metrics_ = Json::parse(state.text("metrics"));
}

}  // namespace kindling::trainer::detail

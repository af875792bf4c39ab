#include <kindling/apps/trainer/detail/summary.hpp>

namespace kindling::trainer::detail {

void add_metrics_of(Engine& engine, const std::string& prefix, Json& object) {
  for (const std::string& name : engine.metric_names()) {
    if (const Value value = engine.metric(name); value.is_number()) object[prefix + name] = value.number();
  }
}

void Summary::attach(Engine& trainer) {
  using Clock = std::chrono::steady_clock;
  trainer.on(epoch_started, [this] { epoch_began_ = Clock::now(); }, {Stage::step});
  const auto stop_clock = [this](Engine& e) {
    static_cast<void>(e.local_metric("loss"));  // The epoch is not over until the device has caught up.
    epoch_seconds_.push_back(std::chrono::duration<double>(Clock::now() - epoch_began_).count());
  };
  trainer.on(epoch_completed, stop_clock, {Stage::step});
  trainer.on(epoch_completed, [this](Engine& e) {
    selected_epoch_ = e.epoch();
    add_metrics_of(e, "train/", metrics_);
    for (const Published& each : e.published()) {
      if (each.value.is_number()) metrics_[each.name] = each.value.number();
    }
  });
}

}  // namespace kindling::trainer::detail

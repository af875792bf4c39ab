#include <kindling/apps/trainer/job/summary.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include <ATen/ops/tensor.h>

#include <kindling/engine/monitor.hpp>
#include <kindling/handlers/timer.hpp>

namespace kindling::trainer::detail {

void add_metrics_of(Engine& engine, const std::string& prefix, Json& object) {
  for (const std::string& name : engine.metric_names()) {
    if (const Value value = kindling::detail::metric_or_nan(engine, name); value.is_number())
      object[prefix + name] = value.number();
  }
}

void Summary::attach(Engine& trainer) {
  // The epoch is not over until the device has caught up.
  trainer.on(epoch_completed, [](Engine& e) { static_cast<void>(kindling::detail::metric_or_nan(e, "loss")); },
             {Stage::step});
  const auto timer = trainer.attach(Timer());
  trainer.on(epoch_completed, [this, timer] { epoch_seconds_.push_back(timer->last()); }, {Stage::guard});
  const auto select = [this](Engine& e) {
    if (const Published* loss = kindling::detail::find_named(e.published(), "val/loss")) {
      losses_.resize(e.epoch(), std::numeric_limits<double>::quiet_NaN());
      losses_.back() = loss->value;
    }
    if (best_ && best_->stamp() && best_->stamp() != e.state().stamp()) return;
    selected_epoch_ = e.epoch();
    add_metrics_of(e, "train/", metrics_);
    for (const Published& each : e.published()) {
      if (each.value.is_number()) metrics_[each.name] = each.value.number();
    }
  };
  trainer.on(epoch_completed, select, {Stage::logging});
}

void Summary::select_open_epoch(Engine& trainer) {
  selected_epoch_ = trainer.epoch();
  metrics_ = Json::object();
  add_metrics_of(trainer, "train/", metrics_);
}

// Clearly is by a tenth, and by a hundredth of the first loss, so that the noise of a run near 0 does not count.
bool Summary::is_clearly_above(double loss, double lower) const {
  const auto first = std::ranges::find_if(losses_, [](double each) { return std::isfinite(each); });
  return first != losses_.end() && !(loss - lower <= std::max(std::abs(lower) / 10, std::abs(*first) / 100));
}

int64_t Summary::last_epoch_as_good() const {
  const int64_t selected = std::max<int64_t>(1, selected_epoch_);
  int64_t epoch = std::max<int64_t>(selected, std::ssize(losses_));
  while (epoch > selected && is_clearly_above(losses_[epoch - 1], losses_[selected - 1])) --epoch;
  return epoch;
}

std::string Summary::better_epoch(std::optional<double> last_loss) const {
  const auto lowest =
      std::ranges::min_element(losses_, {}, [](double loss) { return std::isnan(loss) ? HUGE_VAL : loss; });
  if (lowest == losses_.end() || !std::isfinite(*lowest)) return {};
  const double last = last_loss.value_or(losses_.back());
  if (!is_clearly_above(last, *lowest)) return {};
  return c10::str("a val/loss of ", last, ", but epoch ", lowest - losses_.begin() + 1, " had ", *lowest,
                  "; to export the best epoch, set train.select to val/loss");
}

StateDict Summary::save() const {
  StateDict state;
  state.set("epoch_seconds", at::tensor(epoch_seconds_, at::kDouble));
  state.set("losses", at::tensor(losses_, at::kDouble));
  state.set("selected_epoch", selected_epoch_);
  state.set("metrics", to_text(metrics_));
  return state;
}

void Summary::load(const StateDict& state) {
  const auto numbers = [&](const char* key) {
    const at::Tensor values = state.tensor(key).contiguous();
    return std::vector(values.const_data_ptr<double>(), values.const_data_ptr<double>() + values.numel());
  };
  epoch_seconds_ = numbers("epoch_seconds");
  losses_ = state.contains("losses") ? numbers("losses") : std::vector<double>();
  selected_epoch_ = state.integer("selected_epoch");
  metrics_ = Json::parse(state.text("metrics"));
}

}  // namespace kindling::trainer::detail

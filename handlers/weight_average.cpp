#include <kindling/handlers/weight_average.hpp>

#include <algorithm>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/_foreach_lerp.h>

#include <kindling/engine/base/detail/frozen_source.hpp>
#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/update/update.hpp>

namespace kindling {

WeightAverage::WeightAverage(const Model& model, const WeightAverageOptions& options)
    : model_(model), options_(options) {
  detail::require_fraction("decay", options.decay);
  for (const auto& [key, tensor] : model.tensors()) {
    if (tensor.requires_grad()) parameters_.push_back(tensor);
    weights_.add(key, tensor.requires_grad() ? averages_.emplace_back(tensor.detach().clone()) : tensor);
  }
  if (parameters_.empty()) throw InputError("the model has no parameter to average");
}

void WeightAverage::attach(Engine& trainer) {
  const auto follow = [this](Engine& e) {
    const auto updates = detail::parts_of(e).updates.members();
    int64_t steps = updates.empty() ? e.state().global_step : 0;
    for (const Update* each : updates) steps += each->count();
    if (std::exchange(steps_seen_, steps) != steps) update();
  };
  trainer.on(started, [this] { restorer().remove(); }, {Stage::guard});
  // The weights may have been loaded since the copy was made.
  trainer.on(started, [this] {
    const at::NoGradGuard no_grad;
    if (updates_ == 0) at::_foreach_copy_(averages_, parameters_);
  });
  // The end of an epoch may bring the step of a short accumulation window.
  trainer.on(iteration_completed | epoch_completed, follow, {Stage::guard});
}

void WeightAverage::update() {
  if (parameters_.front().device() != averages_.front().device())
    throw InputError("the model has moved to ", parameters_.front().device(), " since its WeightAverage was made");
  const at::NoGradGuard no_grad;
  const auto n = static_cast<double>(updates_++);
  const double decay = options_.ramp_up ? std::min(options_.decay, (1 + n) / (10 + n)) : options_.decay;
  n == 0 ? at::_foreach_copy_(averages_, parameters_) : at::_foreach_lerp_(averages_, parameters_, 1 - decay);
}

Handle WeightAverage::use_in(Engine& evaluator) {
  const detail::Ref<WeightAverage> self(*this, "the WeightAverage");
  const auto hold_for_run = [self](Engine& e) {
    if (self->updates_ > 0 && self->set_aside_->empty())
      detail::parts_of(e).run_scopes.emplace_back(self->put_average_in());
  };
  // After an interrupt there may be no second `started`.
  return evaluator.on(started | iteration_started, hold_for_run, {Stage::step, std::string(name)});
}

// By copying, since a recording holds the parameters' addresses.
Handle WeightAverage::put_average_in() {
  if (updates_ == 0 || !set_aside_->empty()) return {};
  const at::NoGradGuard no_grad;
  std::vector<at::Tensor> own;
  own.reserve(parameters_.size());
  for (const at::Tensor& parameter : parameters_) own.push_back(parameter.detach().clone());
  at::_foreach_copy_(parameters_, averages_);
  *set_aside_ = std::move(own);
  return restorer();
}

Handle WeightAverage::restorer() const {
  return Handle([parameters = parameters_, set_aside = set_aside_] {
    const at::NoGradGuard no_grad;
    try {
      if (!set_aside->empty()) at::_foreach_copy_(parameters, std::exchange(*set_aside, {}));
    } catch (const c10::Error& error) {  // It may run in a destructor, after the device has failed.
      warn(c10::str("the model keeps its averaged weights: ", error.what_without_backtrace()));
    }
  });
}

StateDict WeightAverage::save() const {
  StateDict state;
  for (const auto& [key, tensor] : detail::without_unsaved(model_, weights_)) state.set(key, tensor);
  // A run that is saved while its model holds the average must go on from the model's own weights.
  for (size_t i = 0; i < set_aside_->size(); ++i) state.set(c10::str("set_aside/", i), (*set_aside_)[i]);
  state.set("updates", updates_);
  state.set("steps_seen", steps_seen_);
  return state;
}

void WeightAverage::load(const StateDict& state) {
  NamedTensors loaded = weights_;
  std::vector<at::Tensor> own;
  for (size_t i = 0; i < parameters_.size() && state.contains("set_aside/0"); ++i)
    loaded.add(c10::str("set_aside/", i), own.emplace_back(parameters_[i].detach().clone()));
  detail::load_saved(model_, loaded, state.tensors());
  *set_aside_ = std::move(own);
  updates_ = state.integer("updates");
  steps_seen_ = state.integer("steps_seen");
}

}  // namespace kindling

#include <kindling/engine/optim/loss_scaler.hpp>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_amp_foreach_non_finite_check_and_unscale.h>
#include <ATen/ops/_amp_update_scale.h>
#include <ATen/ops/full.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/device/device.hpp>

namespace kindling {

LossScaler::LossScaler(const LossScaleOptions& options) : options_(options) {
  detail::require_positive("the initial loss scale", options.initial);
  detail::require_positive("the least loss scale", options.min_scale);
  detail::require_at_least("growth_interval", options.growth_interval, 1);
  if (!(options.growth >= 1 && options.backoff > 0 && options.backoff < 1)) {
    throw InputError("a loss scale's growth must be at least 1, and its backoff between 0 and 1");
  }
  scale_ = at::full({}, options.initial, at::kFloat);
  good_steps_ = at::full({}, 0, at::kInt);
  overflowed_ = at::full({}, 0, at::kFloat);
  skipped_ = at::full({}, 0, at::kLong);
}

void LossScaler::move_to(at::Device device) {
  if (scale_.device() == device) return;
  for (at::Tensor* tensor : {&scale_, &good_steps_, &overflowed_, &skipped_}) *tensor = upload(*tensor, device);
}

at::Tensor LossScaler::scaled(const at::Tensor& loss) {
  move_to(loss.device());
  return loss.mul(scale_);
}

const at::Tensor& LossScaler::unscale(at::TensorList gradients) {
  const at::NoGradGuard no_grad;
  if (!gradients.empty()) move_to(gradients[0].device());
  for (const at::Tensor& gradient : gradients) {
    if (at::isReducedFloatingType(gradient.scalar_type()) || gradient.device() != scale_.device()) {
      throw InputError("loss scaling needs float32 weights on one device, but one is ", gradient.scalar_type(), " on ",
                       gradient.device(), "; keep the model in float32, and compute in float16 under Autocast");
    }
  }
  overflowed_.zero_();
  if (!gradients.empty()) at::_amp_foreach_non_finite_check_and_unscale_(gradients, overflowed_, scale_.reciprocal());
  return overflowed_;
}

void LossScaler::adjust() {
  at::_amp_update_scale_(scale_, good_steps_, overflowed_, options_.growth, options_.backoff, options_.growth_interval);
  scale_.clamp_min_(options_.min_scale);
  skipped_.add_(1).mul_(overflowed_.eq(1));
}

StateDict LossScaler::save() const {
  StateDict state;
  state.set("scale", scale_);
  state.set("good_steps", good_steps_);
  state.set("skipped", skipped_);
  return state;
}

void LossScaler::load(const StateDict& state) {
  NamedTensors{{"scale", scale_}, {"good_steps", good_steps_}, {"skipped", skipped_}}.copy_from(state.tensors());
}

}  // namespace kindling

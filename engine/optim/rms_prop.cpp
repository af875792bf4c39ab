#include <kindling/engine/optim/rms_prop.hpp>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

RmsProp::RmsProp(const NamedTensors& parameters, const RmsPropOptions& options)
    : RuleOptimizer(parameters, options.lr, options.weight_decay, options.groups, moments_for(options)),
      options_(options) {
  detail::require_fraction("alpha", options.alpha);
  detail::require_not_negative("eps", options.eps);
  detail::require_not_negative("momentum", options.momentum);
}

std::vector<RmsProp::Moment> RmsProp::moments_for(const RmsPropOptions& options) {
  std::vector<Moment> moments{{"square_avg"}};
  if (options.centered) moments.push_back({"grad_avg"});
  if (options.momentum > 0) moments.push_back({"momentum_buffer"});
  return moments;
}

void RmsProp::update(const Step& step) const {
  const at::Tensor gradient = step.gradient_with_decay();
  at::Tensor spread = step.moments[0].mul_(options_.alpha).addcmul_(gradient, gradient, 1 - options_.alpha);
  if (options_.centered) {
    const at::Tensor& mean = step.moments[1].lerp_(gradient, 1 - options_.alpha);
    spread = spread.addcmul(mean, mean, -1).clamp_min_(0);  // Rounding can leave it just below 0.
  }
  at::Tensor direction = gradient.div(spread.sqrt().add_(options_.eps));
  if (options_.momentum > 0) direction = step.moments.back().mul_(options_.momentum).add_(direction);
  step.weights.addcmul_(direction, step.lr, -1);
}

std::optional<detail::RuleSettings> RmsProp::rule_settings() const {
  return detail::RuleSettings{.kind = detail::UpdateRule::Kind::rms_prop,
                              .second_beta = options_.alpha,
                              .eps = options_.eps,
                              .momentum = options_.momentum,
                              .centered = options_.centered};
}

}  // namespace kindling

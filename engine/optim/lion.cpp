#include <kindling/engine/optim/lion.hpp>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

Lion::Lion(const NamedTensors& parameters, const LionOptions& options)
    : RuleOptimizer(parameters, options.lr, options.weight_decay, options.groups, {{"exp_avg"}}), options_(options) {
  for (const double beta : options.betas) detail::require_fraction("each of betas", beta);
}

void Lion::update(const Step& step) const {
  const at::Tensor& momentum = step.moments[0];
  const at::Tensor direction = momentum.lerp(step.gradient, 1 - options_.betas[0]);
  step.shrink_weights();
  // The sign of NaN is 0, which would hide a divergence. But 0 times NaN is NaN.
  step.weights.addcmul_(direction.sign().add_(direction, 0), step.lr, -1);
  momentum.lerp_(step.gradient, 1 - options_.betas[1]);
}

std::optional<detail::RuleSettings> Lion::rule_settings() const {
  return detail::RuleSettings{.kind = detail::UpdateRule::Kind::lion,
                              .decouples_weight_decay = true,
                              .first_beta = options_.betas[0],
                              .second_beta = options_.betas[1]};
}

}  // namespace kindling

#include <kindling/engine/optim/radam.hpp>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

RAdam::RAdam(const NamedTensors& parameters, const RAdamOptions& options)
    : RuleOptimizer(parameters, options.lr, options.weight_decay, options.groups, {{"exp_avg"}, {"exp_avg_sq"}}),
      options_(options) {
  for (const double beta : options.betas) detail::require_fraction("each of betas", beta);
  detail::require_not_negative("eps", options.eps);
}

void RAdam::update(const Step& step) const {
  const auto [first_beta, second_beta] = options_.betas;
  if (options_.decoupled_weight_decay) step.shrink_weights();
  const at::Tensor gradient = options_.decoupled_weight_decay ? step.gradient : step.gradient_with_decay();
  const at::Tensor& mean = step.moments[0].lerp_(gradient, 1 - first_beta);
  const at::Tensor& square = step.moments[1].mul_(second_beta).addcmul_(gradient, gradient, 1 - second_beta);

  // The paper's rho: how many gradients the second moment stands for, now and in the long run.
  const double limit = 2 / (1 - second_beta) - 1;
  const at::Tensor correction = step.bias_correction(second_beta);
  const at::Tensor rho = correction.sub(1).mul_(step.number).mul_(2).div_(correction).add_(limit);
  const at::Tensor rectifier = rho.sub(4).mul_(rho.sub(2)).div_(rho).mul_(limit / ((limit - 4) * (limit - 2)));
  const at::Tensor adaptation = rectifier.mul(correction).sqrt_().div(square.sqrt().add_(options_.eps));
  step.weights.addcmul_(mean.mul(step.lr.div(step.bias_correction(first_beta))), adaptation.where(rho.gt(5), 1), -1);
}

}  // namespace kindling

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
  const at::Tensor root = step.factors[2].addcmul(square.sqrt(), step.factors[1]);
  step.weights.addcdiv_(mean.mul(step.factors[0]), root, -1);
}

// A step is the mean times the first, over the third plus the second times the root of the square.
std::vector<at::Tensor> RAdam::factors(const Step& steps) const {
  const auto [first_beta, second_beta] = options_.betas;
  // The paper's rho: how many gradients the second moment stands for, now and in the long run.
  const double limit = 2 / (1 - second_beta) - 1;
  const at::Tensor correction = steps.bias_correction(second_beta);
  const at::Tensor rho = correction.sub(1).mul_(steps.number).mul_(2).div_(correction).add_(limit);
  const at::Tensor rectifier = rho.sub(4).mul_(rho.sub(2)).div_(rho).mul_(limit / ((limit - 4) * (limit - 2)));
  const at::Tensor adapts = rho.gt(5);
  const at::Tensor size = rectifier.mul(correction).sqrt_().where(adapts, 1).mul_(steps.lr);
  const at::Tensor weight = adapts.to(at::kDouble);
  std::vector<at::Tensor> all{size.div_(steps.bias_correction(first_beta)), weight,
                              weight.mul(options_.eps).where(adapts, 1)};
  for (at::Tensor& each : all) each = each.to(steps.lr.scalar_type());
  return all;
}

std::optional<detail::RuleSettings> RAdam::rule_settings() const {
  return detail::RuleSettings{.kind = detail::UpdateRule::Kind::adam,
                              .decouples_weight_decay = options_.decoupled_weight_decay,
                              .first_beta = options_.betas[0],
                              .second_beta = options_.betas[1],
                              .eps = options_.eps,
                              .rectifies = true};
}

}  // namespace kindling

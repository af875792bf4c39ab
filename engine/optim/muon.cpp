#include <kindling/engine/optim/muon.hpp>

#include <algorithm>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {
namespace {

// Newton-Schulz iterations in bfloat16, with Keller Jordan's coefficients. They take each singular value to about 1.
at::Tensor orthogonalized(const at::Tensor& matrix, int64_t steps) {
  const bool is_tall = matrix.size(0) > matrix.size(1);
  at::Tensor x = (is_tall ? matrix.t() : matrix).to(at::kBFloat16);
  x = x.div(x.norm().clamp_min(1e-7));
  for (int64_t i = 0; i < steps; ++i) {
    const at::Tensor gram = x.mm(x.t());
    x = x.addmm(gram.addmm(gram, gram, /*beta=*/-4.775, /*alpha=*/2.0315), x, /*beta=*/3.4445);
  }
  return is_tall ? x.t() : x;
}

}  // namespace

Muon::Muon(const NamedTensors& parameters, const MuonOptions& options)
    : RuleOptimizer(parameters, options.lr, options.weight_decay, options.groups, {{"exp_avg"}, {"exp_avg_sq"}}),
      options_(options) {
  detail::require_fraction("momentum", options.momentum);
  detail::require_at_least("ns_steps", options.ns_steps, 1);
  for (const double beta : options.betas) detail::require_fraction("each of betas", beta);
}

void Muon::update(const Step& step) const {
  step.shrink_weights();
  if (step.weights.dim() != 2) return update_as_adam(step);
  const at::Tensor& momentum = step.moments[0].lerp_(step.gradient, 1 - options_.momentum);
  const at::Tensor direction =
      orthogonalized(options_.nesterov ? step.gradient.lerp(momentum, options_.momentum) : momentum, options_.ns_steps);
  const auto rows = static_cast<double>(step.weights.size(0));
  const auto columns = static_cast<double>(step.weights.size(1));
  const double scale =
      options_.match_rms_adamw ? 0.2 * std::sqrt(std::max(rows, columns)) : std::sqrt(std::max(1.0, rows / columns));
  step.weights.addcmul_(direction.to(step.weights.scalar_type()), step.lr, -scale);
}

void Muon::update_as_adam(const Step& step) const {
  const auto [first_beta, second_beta] = options_.betas;
  const at::Tensor& mean = step.moments[0].lerp_(step.gradient, 1 - first_beta);
  const at::Tensor& square = step.moments[1].mul_(second_beta).addcmul_(step.gradient, step.gradient, 1 - second_beta);
  step.weights.addcdiv_(mean.mul(step.lr.div(step.bias_correction(first_beta))),
                        square.div(step.bias_correction(second_beta)).sqrt_().add_(1e-8), -1);
}

}  // namespace kindling

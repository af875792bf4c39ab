#include <kindling/engine/optim/adam.hpp>

#include <cmath>

#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

Adam::Adam(const NamedTensors& parameters, const AdamOptions& options, bool decoupled)
    : FusedOptimizer(parameters, options.lr, options.weight_decay.value_or(decoupled ? 0.01 : 0), options.groups,
                     options.amsgrad ? std::vector<Moment>{{"exp_avg"}, {"exp_avg_sq"}, {"max_exp_avg_sq"}}
                                     : std::vector<Moment>{{"exp_avg"}, {"exp_avg_sq"}}),
      options_(options),
      decoupled_(decoupled) {
  for (const double beta : options.betas) detail::require_fraction("each of betas", beta);
  detail::require_not_negative("eps", options.eps);
}

void Adam::apply(const Call& call) const {
  const auto kernel = decoupled_ ? &at::_ops::_fused_adamw__tensor_lr::call : &at::_ops::_fused_adam__tensor_lr::call;
  kernel(call.parameters, call.gradients, call.moment(0), call.moment(1), call.moment(2), call.steps, call.lr,
         options_.betas[0], options_.betas[1], call.weight_decay, options_.eps, options_.amsgrad, /*maximize=*/false,
         std::nullopt, call.skip);
}

std::optional<detail::UpdateRule> Adam::cpu_rule(double lr, double weight_decay, int64_t step) const {
  const auto [first, second] = options_.betas;
  return detail::UpdateRule{.kind = detail::UpdateRule::Kind::adam,
                            .step_size = static_cast<float>(lr / (1 - std::pow(first, step))),
                            .weight_decay = static_cast<float>(decoupled_ ? 0 : weight_decay),
                            .shrink = static_cast<float>(decoupled_ ? 1 - lr * weight_decay : 1),
                            .first_share = static_cast<float>(1 - first),
                            .second_share = static_cast<float>(1 - second),
                            .root_scale = static_cast<float>(1 / std::sqrt(1 - std::pow(second, step))),
                            .eps = static_cast<float>(options_.eps)};
}

}  // namespace kindling

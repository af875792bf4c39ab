#include <kindling/engine/optim/adam.hpp>

#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

Adam::Adam(const NamedTensors& parameters, const AdamOptions& options, bool decoupled)
    : BundledOptimizer(parameters, options.lr, options.weight_decay.value_or(decoupled ? 0.01 : 0), options.groups,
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

std::optional<detail::RuleSettings> Adam::rule_settings() const {
  return detail::RuleSettings{.kind = detail::UpdateRule::Kind::adam,
                              .decouples_weight_decay = decoupled_,
                              .first_beta = options_.betas[0],
                              .second_beta = options_.betas[1],
                              .eps = options_.eps};
}

}  // namespace kindling

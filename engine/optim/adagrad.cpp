#include <kindling/engine/optim/adagrad.hpp>

#include <ATen/ops/_fused_adagrad.h>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

Adagrad::Adagrad(const NamedTensors& parameters, const AdagradOptions& options)
    : BundledOptimizer(parameters, options.lr, options.weight_decay, options.groups,
                       {{"sum", options.initial_accumulator_value}}),
      options_(options) {
  detail::require_not_negative("lr_decay", options.lr_decay);
  detail::require_not_negative("initial_accumulator_value", options.initial_accumulator_value);
  detail::require_not_negative("eps", options.eps);
}

std::optional<detail::RuleSettings> Adagrad::rule_settings() const {
  return detail::RuleSettings{
      .kind = detail::UpdateRule::Kind::adagrad, .eps = options_.eps, .lr_decay = options_.lr_decay};
}

void Adagrad::apply(const Call& call) const {
  at::_fused_adagrad_(call.parameters, call.gradients, call.moment(0), call.steps, call.lr, options_.lr_decay,
                      call.weight_decay, options_.eps, /*maximize=*/false, {}, call.skip);
}

}  // namespace kindling

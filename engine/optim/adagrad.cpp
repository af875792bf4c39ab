#include <kindling/engine/optim/adagrad.hpp>

#include <ATen/ops/_fused_adagrad.h>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

Adagrad::Adagrad(const NamedTensors& parameters, const AdagradOptions& options)
    : FusedOptimizer(parameters, options.lr, options.weight_decay, options.groups,
                     {{"sum", options.initial_accumulator_value}}),
      options_(options) {
  detail::require_not_negative("lr_decay", options.lr_decay);
  detail::require_not_negative("initial_accumulator_value", options.initial_accumulator_value);
  detail::require_not_negative("eps", options.eps);
}

std::optional<detail::UpdateRule> Adagrad::cpu_rule(double lr, double weight_decay, int64_t step) const {
  return detail::UpdateRule{
      .kind = detail::UpdateRule::Kind::adagrad,
      .step_size = static_cast<float>(lr / (1 + static_cast<double>(step - 1) * options_.lr_decay)),
      .weight_decay = static_cast<float>(weight_decay),
      .eps = static_cast<float>(options_.eps)};
}

void Adagrad::apply(const Call& call) const {
  at::_fused_adagrad_(call.parameters, call.gradients, call.moment(0), call.steps, call.lr, options_.lr_decay,
                      call.weight_decay, options_.eps, /*maximize=*/false, {}, call.skip);
}

}  // namespace kindling

#include <kindling/engine/optim/sgd.hpp>

#include <ATen/ops/_fused_sgd.h>
#include <torch/version.h>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

Sgd::Sgd(const NamedTensors& parameters, const SgdOptions& options)
    : BundledOptimizer(parameters, options.lr, options.weight_decay, options.groups,
                       options.momentum > 0 ? std::vector<Moment>{{"momentum_buffer"}} : std::vector<Moment>()),
      options_(options) {
  detail::require_not_negative("momentum", options.momentum);
  if (options.nesterov && options.momentum == 0) throw InputError("nesterov needs a momentum above 0");
}

void Sgd::apply(const Call& call) const {
  constexpr bool skips_half_precision = TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 14;
  if (skips_half_precision && call.lr.is_cpu() && at::isReducedFloatingType(call.parameters[0].scalar_type())) {
    throw InputError(
        "before LibTorch 2.14, fused SGD is wrong for half-precision weights on the CPU; keep them float32");
  }
  // With no dampening, a buffer of zeros makes the first step like any other. A host flag would be frozen by graph
  // capture, and blind to a skipped step.
  at::_fused_sgd_(call.parameters, call.gradients, call.moment(0), call.weight_decay, options_.momentum, call.lr,
                  /*dampening=*/0, options_.nesterov, /*maximize=*/false, /*is_first_step=*/false, {}, call.skip);
}

std::optional<detail::RuleSettings> Sgd::rule_settings() const {
  return detail::RuleSettings{
      .kind = detail::UpdateRule::Kind::sgd, .momentum = options_.momentum, .nesterov = options_.nesterov};
}

}  // namespace kindling

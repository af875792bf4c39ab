#include <kindling/engine/optim/optimizers.hpp>

#include <cmath>

#include <ATen/ops/_fused_adagrad.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/_fused_sgd.h>
#include <torch/version.h>

#include <kindling/engine/detail/require.hpp>

namespace kindling {
namespace {

using RuleKind = detail::UpdateRule::Kind;

float narrow(double value) { return static_cast<float>(value); }

}  // namespace

Sgd::Sgd(const NamedTensors& parameters, const SgdOptions& options)
    : FusedOptimizer(parameters, options.lr, options.weight_decay, options.groups,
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
  at::_fused_sgd_(call.parameters, call.gradients, call.moments[0], call.weight_decay, options_.momentum, call.lr,
                  /*dampening=*/0, options_.nesterov, /*maximize=*/false, /*is_first_step=*/false, {}, call.skip);
}

detail::UpdateRule Sgd::rule(double lr, double weight_decay, int64_t /*step*/) const {
  return {.kind = RuleKind::sgd,
          .step_size = narrow(lr),
          .weight_decay = narrow(weight_decay),
          .momentum = narrow(options_.momentum),
          .nesterov = options_.nesterov};
}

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
  kernel(call.parameters, call.gradients, call.moments[0], call.moments[1], call.moments[2], call.steps, call.lr,
         options_.betas[0], options_.betas[1], call.weight_decay, options_.eps, options_.amsgrad, /*maximize=*/false,
         std::nullopt, call.skip);
}

detail::UpdateRule Adam::rule(double lr, double weight_decay, int64_t step) const {
  const auto [first, second] = options_.betas;
  return {.kind = RuleKind::adam,
          .step_size = narrow(lr / (1 - std::pow(first, step))),
          .weight_decay = narrow(decoupled_ ? 0 : weight_decay),
          .shrink = narrow(decoupled_ ? 1 - lr * weight_decay : 1),
          .first_share = narrow(1 - first),
          .second_share = narrow(1 - second),
          .root_scale = narrow(1 / std::sqrt(1 - std::pow(second, step))),
          .eps = narrow(options_.eps)};
}

Adagrad::Adagrad(const NamedTensors& parameters, const AdagradOptions& options)
    : FusedOptimizer(parameters, options.lr, options.weight_decay, options.groups,
                     {{"sum", options.initial_accumulator_value}}),
      options_(options) {
  detail::require_not_negative("lr_decay", options.lr_decay);
  detail::require_not_negative("initial_accumulator_value", options.initial_accumulator_value);
  detail::require_not_negative("eps", options.eps);
}

detail::UpdateRule Adagrad::rule(double lr, double weight_decay, int64_t step) const {
  return {.kind = RuleKind::adagrad,
          .step_size = narrow(lr / (1 + static_cast<double>(step - 1) * options_.lr_decay)),
          .weight_decay = narrow(weight_decay),
          .eps = narrow(options_.eps)};
}

void Adagrad::apply(const Call& call) const {
  at::_fused_adagrad_(call.parameters, call.gradients, call.moments[0], call.steps, call.lr, options_.lr_decay,
                      call.weight_decay, options_.eps, /*maximize=*/false, {}, call.skip);
}

}  // namespace kindling

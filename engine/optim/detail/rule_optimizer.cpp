#include <kindling/engine/optim/detail/rule_optimizer.hpp>

#include <algorithm>

#include <ATen/core/ivalue.h>
#include <ATen/ops/stack.h>

#include <kindling/engine/kernels/cpu/detail/table.hpp>
#include <kindling/engine/kernels/cpu/detail/update.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>

namespace kindling::detail {

void RuleOptimizer::apply(const Call& call) const {
  if (apply_kernel(call)) return;
  const at::Tensor is_skipped = call.skip ? call.skip->eq(1) : at::Tensor();
  // The host cannot know whether a step is skipped, so such a step works on copies, and a mask decides what is kept.
  const auto working = [&](const at::Tensor& own) { return call.skip ? own.clone() : own; };
  const auto keep = [&](const at::Tensor& own, const at::Tensor& updated) {
    own.copy_(own.where(is_skipped, updated));
  };
  const std::vector<at::Tensor> all_factors = factors({{}, {}, {}, at::stack(call.steps), call.lr, call.weight_decay});
  for (size_t i = 0; i < call.parameters.size(); ++i) {
    Step step{working(call.parameters[i]), call.gradients[i], {}, call.steps[i], call.lr, call.weight_decay};
    for (const auto& moment : call.moments) step.moments.push_back(working(moment[i]));
    for (const at::Tensor& factor : all_factors) step.factors.push_back(factor[static_cast<int64_t>(i)]);
    update(step);
    if (!call.skip) continue;
    keep(call.parameters[i], step.weights);
    for (size_t m = 0; m < call.moments.size(); ++m) keep(call.moments[m][i], step.moments[m]);
  }
}

bool RuleOptimizer::apply_kernel(const Call& call) const {
  const std::optional<RuleSettings> settings = rule_settings();
  const auto is_plain_float = [](const at::Tensor& gradient) { return is_plain(gradient, at::kFloat); };
  if (!settings || kernels::all_entries().empty() || !std::ranges::all_of(call.gradients, is_plain_float)) return false;
  std::vector<at::Tensor> moments;
  for (const auto& moment : call.moments) moments.insert(moments.end(), moment.begin(), moment.end());
  kernels::run("kindling::update", {call.parameters, call.gradients, moments, call.steps, call.lr,
                                    call.skip ? c10::IValue(call.skip->to(at::kFloat)) : c10::IValue(),
                                    call.weight_decay, kernels::as_numbers(*settings)});
  return true;
}

}  // namespace kindling::detail

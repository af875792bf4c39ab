#include <kindling/engine/optim/detail/rule_optimizer.hpp>

#include <ATen/ops/stack.h>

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

}  // namespace kindling::detail

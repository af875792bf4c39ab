#include <kindling/engine/optim/detail/rule_optimizer.hpp>

#include <algorithm>

#include <ATen/Parallel.h>
#include <ATen/ops/stack.h>

namespace kindling::detail {

void RuleOptimizer::apply(const Call& call) const {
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
    update_in_pieces(step);
    if (!call.skip) continue;
    keep(call.parameters[i], step.weights);
    for (size_t m = 0; m < call.moments.size(); ++m) keep(call.moments[m][i], step.moments[m]);
  }
}

// Each operator of a rule passes over all values. On the CPU, a few rows at a time stay in the cache between them.
void RuleOptimizer::update_in_pieces(const Step& step) const {
  const int64_t values_per_piece = int64_t{at::get_num_threads()} << 16;
  if (!step.weights.is_cpu() || step.weights.numel() <= 2 * values_per_piece || !updates_rows_separately())
    return update(step);
  const int64_t rows = step.weights.size(0);
  const int64_t piece_rows = 1 + (values_per_piece - 1) * rows / step.weights.numel();
  for (int64_t first = 0; first < rows; first += piece_rows) {
    Step piece = step;
    const auto cut = [&](at::Tensor& whole) { whole = whole.slice(0, first, first + piece_rows); };
    cut(piece.weights);
    cut(piece.gradient);
    std::ranges::for_each(piece.moments, cut);
    update(piece);
  }
}

}  // namespace kindling::detail

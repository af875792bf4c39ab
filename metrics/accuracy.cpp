#include <kindling/metrics/accuracy.hpp>

#include <ATen/ops/arange.h>
#include <ATen/ops/where.h>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

at::Tensor Accuracy::score(const MetricState& state) const {
  const at::Tensor totals = counts(state).to(at::kDouble);
  return totals[1].div(totals.sum());
}

TopKAccuracy::TopKAccuracy(int64_t k, const TopKOptions& options)
    : Accuracy("TopKAccuracy", {.ignore_index = options.ignore_index}), k_(k) {
  detail::require_at_least("k", k, 1);
}

at::Tensor TopKAccuracy::decide(const detail::ClassifierBatch& batch) const {
  const at::Tensor& scores = batch.prediction;
  if (scores.dim() != 2) throw InputError("it needs a score per class, not labels");
  const at::Tensor index = batch.target.clamp(0, scores.size(1) - 1).unsqueeze(1);
  const at::Tensor own = scores.gather(1, index);
  // Counting the classes that rank higher is cheaper than a sort.
  const at::Tensor higher =
      at::where(at::arange(scores.size(1), index.options()).lt(index), scores.ge(own), scores.gt(own));
  const at::Tensor best = Accuracy::decide(batch);
  return at::where(higher.sum(1).lt(k_).logical_and_(best.ne(nan_label)), batch.target, best);
}

}  // namespace kindling

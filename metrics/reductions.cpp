#include <kindling/metrics/reductions.hpp>

#include <cmath>

namespace kindling {

void detail::Reduction::accumulate(MetricState& state, const MetricInputs& inputs) const {
  if (inputs[0].numel() == 0) return;
  const at::Tensor values = inputs[0].to(at::kDouble);
  const at::Tensor& result = state[result_];
  if (rule_ == Merge::sum) result.add_(values.sum());
  if (rule_ == Merge::min) result.copy_(result.minimum(values.amin()));
  if (rule_ == Merge::max) result.copy_(result.maximum(values.amax()));
}

MeanMetric::Terms GeometricMean::terms(const MetricInputs& inputs) const {
  return {inputs[0].to(at::kDouble).log(), {}, inputs[0].lt(0)};
}

double GeometricMean::from_mean(double mean) const { return std::exp(mean); }

}  // namespace kindling

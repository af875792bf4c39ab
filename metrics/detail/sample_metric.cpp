#include <kindling/metrics/detail/sample_metric.hpp>

#include <algorithm>
#include <limits>

#include <ATen/ops/cdist.h>

namespace kindling::detail {

void require_same_samples(const MetricInputs& inputs) {
  for (size_t i = 1; i < inputs.fields.size(); ++i) {
    if (inputs[0].dim() > 0 && inputs[i].dim() > 0 && inputs[0].size(0) == inputs[i].size(0)) continue;
    throw InputError("each input needs a row per sample, but one has shape ", inputs[0].sizes(),
                     " and another has shape ", inputs[i].sizes());
  }
}

void SampleMetric::accumulate(MetricState& state, const MetricInputs& inputs) const {
  require_same_samples(inputs);
  state.append(first_, inputs[0].reshape({inputs[0].size(0), -1}));
  state.append(second_, inputs[1].reshape({inputs[1].size(0), -1}));
}

Value SampleMetric::finish(const MetricState& state) const {
  const auto is_finite = [&](Accumulator which) {  // The sum is the cheaper test, but may overflow.
    return state[which].sum().isfinite().item<bool>() || state[which].isfinite().all().item<bool>();
  };
  if (!is_finite(first_) || !is_finite(second_)) return std::numeric_limits<double>::quiet_NaN();
  try {
    return score(state[first_], state[second_]);
  } catch (const InputError& error) {
    throw InputError(name(), ": ", error.what());
  }
}

at::Tensor distances_between(const at::Tensor& a, const at::Tensor& b) {
  constexpr int64_t by_differences = 2;  // A matrix product would lose the digits of close samples.
  return at::cdist(a, b, 2, by_differences);
}

void for_each_block(int64_t rows, const std::function<void(int64_t first, int64_t count)>& work) {
  const int64_t step = std::max<int64_t>(1, (1 << 22) / rows);
  for (int64_t first = 0; first < rows; first += step) work(first, std::min(step, rows - first));
}

}  // namespace kindling::detail

#include <kindling/metrics/mean_metric.hpp>

namespace kindling {

void MeanMetric::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const auto [values, counted, is_bad, count] = terms(inputs);
  state.add(total_, (counted.defined() ? values.where(counted, 0) : values).sum(at::kDouble));
  counted.defined() ? state.add(terms_, counted.sum()) : state.add(terms_, count.value_or(values.numel()));
  if (is_bad.defined()) state.add(faults_, is_bad.sum());
}

Value MeanMetric::finish(const MetricState& state) const {
  if (const auto faults = static_cast<int64_t>(state.number(faults_)); faults > 0)
    throw InputError(name(), ": ", faults, " of the ", fault_);
  return from_mean(mean(state, total_, terms_));
}

}  // namespace kindling

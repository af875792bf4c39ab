#include <kindling/metrics/mean_metric.hpp>

#include <kindling/engine/loss.hpp>

namespace kindling {

void MeanMetric::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const auto [values, counted, is_bad] = terms(inputs);
  state.add(total_, (counted.defined() ? values.where(counted, 0) : values).sum(at::kDouble));
  counted.defined() ? state.add(terms_, counted.sum()) : state.add(terms_, values.numel());
  if (is_bad.defined()) state.add(faults_, is_bad.sum());
}

Value MeanMetric::finish(const MetricState& state) const {
  if (const auto faults = static_cast<int64_t>(state.number(faults_)); faults > 0)
    throw InputError(name(), ": ", faults, " of the ", fault_);
  return from_mean(mean(state, total_, terms_));
}

detail::Paired::Paired(const MetricInputs& inputs)
    : prediction(inputs[0].to(at::kDouble)), target(shaped_like(inputs[0], inputs[1]).to(at::kDouble)) {}

detail::Paired detail::Paired::by_rows() const {
  Paired rows = *this;
  const int64_t samples = prediction.dim() == 0 ? 1 : prediction.size(0);
  rows.prediction = prediction.reshape({samples, -1});
  rows.target = target.reshape({samples, -1});
  return rows;
}

}  // namespace kindling

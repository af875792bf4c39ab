#include <kindling/metrics/calibration.hpp>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

CalibrationError::CalibrationError(const CalibrationOptions& options)
    : ScoreMetric("CalibrationError", options.predictions, options.ignore_index), bins_(options.bins) {
  detail::require_at_least("bins", bins_, 1);
}

void CalibrationError::accumulate(MetricState& state, const MetricInputs& inputs) const {
  auto [confidence, is_hit, counted] = scores_of(state, inputs, /*may_stay_logits=*/false);
  if (!is_binary()) {
    const at::Tensor winner = confidence.argmax(1, /*keepdim=*/true);
    for (at::Tensor* each : {&confidence, &is_hit, &counted}) *each = each->gather(1, winner);
  }
  const at::Tensor excess = confidence.sub(is_hit.to(at::kDouble)).where(counted, 0);
  state.shaped(excess_, {bins_}).scatter_add_(0, bins_of(confidence, bins_).flatten(), excess.flatten());
  state.add(samples_, counted.sum());
}

at::Tensor CalibrationError::score(const MetricState& state) const {
  require_samples(state[samples_]);
  return state[excess_].abs().sum().div(state[samples_]);
}

void BrierScore::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const auto [chance, is_hit, counted] = scores_of(state, inputs, /*may_stay_logits=*/false);
  const at::Tensor total = chance.sub(is_hit.to(at::kDouble)).square_().where(counted, 0).sum();
  // The errors of two classes are the same, and count once.
  state.add(total_, !is_binary() && chance.size(1) == 2 ? total.div(2) : total);
  state.add(samples_, (is_binary() ? counted : counted.select(1, 0)).sum());
}

at::Tensor BrierScore::score(const MetricState& state) const {
  require_samples(state[samples_]);
  return state[total_].div(state[samples_]);
}

}  // namespace kindling

#include <kindling/metrics/calibration.hpp>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling {

CalibrationError::CalibrationError(const CalibrationOptions& options)
    : ScoreMetric("CalibrationError", options.predictions, options.ignore_index), bins_(options.bins) {
  detail::require_at_least("bins", bins_, 1);
}

void CalibrationError::accumulate(MetricState& state, const MetricInputs& inputs) const {
  if (const auto [logits, target] = batch_of(inputs);
      predictions_ == Predictions::classes && logits.is_cpu() && logits.dim() == 2)
    return accumulate_on_host(state, logits.softmax(1, at::kDouble).contiguous(), target.contiguous());
  auto [confidence, is_hit, counted] = scores_of(state, inputs, /*may_stay_logits=*/false);
  if (!is_binary()) {
    const at::Tensor winner = confidence.argmax(1, /*keepdim=*/true);
    for (at::Tensor* each : {&confidence, &is_hit, &counted}) *each = each->gather(1, winner);
  }
  const at::Tensor excess = confidence.sub(is_hit.to(at::kDouble)).where(counted, 0);
  state.shaped(excess_, {bins_}).scatter_add_(0, bins_of(confidence, bins_).flatten(), excess.flatten());
  state.add(samples_, counted.sum());
}

// On the CPU, a loop over a batch takes less time than calling a few operators.
void CalibrationError::accumulate_on_host(MetricState& state, const at::Tensor& chances,
                                          const at::Tensor& target) const {
  auto* excess = state.shaped(excess_, {bins_}).data_ptr<double>();
  auto* faults = state[faults_].data_ptr<int64_t>();
  const int64_t classes = chances.size(1);
  const auto* row = chances.const_data_ptr<double>();
  int64_t samples = 0;
  for (const int64_t truth : std::span(target.const_data_ptr<int64_t>(), target.numel())) {
    const double* winner = std::max_element(row, row + classes);
    const bool is_hit = winner - std::exchange(row, row + classes) == truth;
    if (truth == ignore_index_) continue;
    if (truth < 0 || truth >= classes || std::isnan(*winner)) {
      ++faults[truth < 0 || truth >= classes ? bad_target : nan_prediction];
      continue;
    }
    excess[std::min(static_cast<int64_t>(*winner * static_cast<double>(bins_)), bins_ - 1)] +=
        *winner - (is_hit ? 1 : 0);
    ++samples;
  }
  state.add(samples_, samples);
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

#include <kindling/metrics/moments.hpp>

#include <limits>

#include <ATen/ops/stack.h>

#include <kindling/metrics/detail/paired.hpp>
#include <kindling/metrics/mean_metric.hpp>

namespace kindling {

void detail::MomentMetric::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const Paired pairs = Paired(inputs).by_rows();
  const at::Tensor both = at::stack({pairs.prediction, pairs.target}, 1);
  // Measured from the first row, a constant has a spread of exactly 0.
  const at::Tensor means = both.sub(both[0]).mean(0).add_(both[0]);
  const at::Tensor deviations = both.sub(means);
  absorb(state, state[rows_].new_full({}, both.size(0)), means,
         deviations.unsqueeze(1).mul(deviations.unsqueeze(2)).sum(0), pairs.error().square_().sum(0));
}

void detail::MomentMetric::combine(MetricState& state, const MetricState& other) const {
  absorb(state, other[rows_], other[means_], other[spreads_], other[error_]);
}

// Chan's update.
void detail::MomentMetric::absorb(MetricState& state, const at::Tensor& rows, const at::Tensor& means,
                                  const at::Tensor& spreads, const at::Tensor& error) const {
  const at::Tensor shift = means.sub(state.shaped(means_, means.sizes()));
  const at::Tensor old_rows = state[rows_].to(at::kDouble);
  const at::Tensor change = shift.mul(rows.div(old_rows.add(rows)));
  state.shaped(spreads_, spreads.sizes()).add_(spreads).addcmul_(shift.mul(old_rows), change.unsqueeze(1));
  state.shaped(error_, error.sizes()).add_(error);
  state[means_].add_(change);
  state.add(rows_, rows);
}

Value detail::MomentMetric::finish(const MetricState& state) const {
  if (state.number(rows_) < 2) return std::numeric_limits<double>::quiet_NaN();
  const at::Tensor& spreads = state[spreads_];
  return Value(score({spreads[0][0], spreads[1][1], spreads[0][1], state[error_]}).mean());
}

at::Tensor R2Score::score(const Sums& sums) const {
  const at::Tensor if_constant = sums.squared_error.eq(0).to(at::kDouble);
  return sums.squared_error.div(sums.target).neg().add(1).where(sums.target.ne(0), if_constant);
}

at::Tensor RelativeSquaredError::score(const Sums& sums) const { return sums.squared_error.div(sums.target); }

at::Tensor PearsonCorrelation::score(const Sums& sums) const {
  return sums.joint.div(sums.prediction.sqrt().mul(sums.target.sqrt())).clamp(-1, 1);
}

}  // namespace kindling

#include <kindling/metrics/regression.hpp>

#include <cmath>
#include <limits>

#include <ATen/ops/where.h>

#include <kindling/engine/loss.hpp>

namespace kindling {
namespace {

at::Tensor residuals(const MetricInputs& inputs) {
  return inputs[0].to(at::kDouble).sub(detail::shaped_like(inputs[0], inputs[1]).to(at::kDouble));
}

}  // namespace

void detail::MeanError::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const at::Tensor errors = residuals(inputs);
  state.add(total_, (squared_ ? errors.mul_(errors) : errors.abs_()).sum());
  state.add(elements_, errors.numel());
}

Value RootMeanSquaredError::finish(const MetricState& state) const {
  return std::sqrt(MeanError::finish(state).number());
}

void R2Score::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const int64_t rows = inputs[0].dim() == 0 ? 1 : inputs[0].size(0);
  const at::Tensor error = residuals(inputs).reshape({rows, -1}).square().sum(0);
  const at::Tensor target = inputs[1].to(at::kDouble).reshape({rows, -1});
  // Measured from the first row, a constant target has a spread of exactly 0.
  const at::Tensor mean = target.sub(target[0]).mean(0).add_(target[0]);
  absorb(state, state[rows_].new_full({}, rows), mean, target.sub(mean).square_().sum(0), error);
}

void R2Score::combine(MetricState& state, const MetricState& other) const {
  absorb(state, other[rows_], other[mean_], other[spread_], other[error_]);
}

// Chan's update. Unlike sums of squares, it stays exact when the target's offset dwarfs its spread.
void R2Score::absorb(MetricState& state, const at::Tensor& rows, const at::Tensor& mean, const at::Tensor& spread,
                     const at::Tensor& error) const {
  const at::Tensor shift = mean.sub(state.shaped(mean_, mean.sizes()));
  const at::Tensor old_rows = state[rows_].to(at::kDouble);
  const at::Tensor mean_change = shift.mul(rows.div(old_rows.add(rows)));
  state.shaped(spread_, mean.sizes()).add_(spread).add_(shift.mul(mean_change).mul_(old_rows));
  state.shaped(error_, mean.sizes()).add_(error);
  state[mean_].add_(mean_change);
  state.add(rows_, rows);
}

Value R2Score::finish(const MetricState& state) const {
  if (state.number(rows_) < 2) return std::numeric_limits<double>::quiet_NaN();
  const at::Tensor unexplained = state[error_].div(state[spread_]);
  const at::Tensor if_constant = state[error_].eq(0).to(at::kDouble);
  return Value(at::where(state[spread_].eq(0), if_constant, unexplained.neg().add(1)).mean());
}

}  // namespace kindling

#include <kindling/metrics/moments.hpp>

#include <limits>

#include <ATen/ops/stack.h>

#include <kindling/engine/base/loss.hpp>
#include <kindling/metrics/detail/host_sums.hpp>
#include <kindling/metrics/detail/paired.hpp>
#include <kindling/metrics/mean_metric.hpp>

namespace kindling {

void detail::MomentMetric::accumulate(MetricState& state, const MetricInputs& inputs) const {
  if (state.device().is_cpu()) return accumulate_on_host(state, inputs);
  const Paired pairs = Paired(inputs).by_rows();
  const at::Tensor both = at::stack({pairs.prediction, pairs.target}, 1);
  // Measured from the first row, a constant has a spread of exactly 0.
  const at::Tensor means = both.sub(both[0]).mean(0).add_(both[0]);
  const at::Tensor deviations = both.sub(means);
  absorb(state, state[rows_].new_full({}, both.size(0)), means,
         deviations.unsqueeze(1).mul(deviations.unsqueeze(2)).sum(0), pairs.error().square_().sum(0));
}

// The same in one pass. Its sums are of distances from the first row, which is near enough to the mean.
void detail::MomentMetric::accumulate_on_host(MetricState& state, const MetricInputs& inputs) const {
  const int64_t rows = inputs[0].dim() == 0 ? 1 : inputs[0].size(0);
  const at::Tensor predictions = inputs[0].reshape({rows, -1});
  const at::Tensor targets = shaped_like(inputs[0], inputs[1]).reshape({rows, -1});
  const int64_t width = targets.size(1);
  auto means = state.shaped(means_, {2, width}).accessor<double, 2>();
  auto spreads = state.shaped(spreads_, {2, 2, width}).accessor<double, 3>();
  auto errors = state.shaped(error_, {width}).accessor<double, 1>();
  const auto added = static_cast<double>(rows);
  const double share = added / (static_cast<double>(*state[rows_].const_data_ptr<int64_t>()) + added);
  // The sync guard would take `item` for a read of a device.
  const auto first_of = [](const at::Tensor& column) { return *column[0].to(at::kDouble).const_data_ptr<double>(); };
  for (int64_t i = 0; i < width; ++i) {
    const std::array columns{predictions.select(1, i), targets.select(1, i)};
    const std::array firsts{first_of(columns[0]), first_of(columns[1])};
    const auto sums = sums_on_host<6>(columns[0], columns[1], [&](auto prediction, auto target) {
      const auto p = prediction - firsts[0];
      const auto t = target - firsts[1];
      return std::array{p, t, p * p, p * t, t * t, (prediction - target) * (prediction - target)};
    });
    const std::array shifts{firsts[0] - means[0][i] + sums[0] / added, firsts[1] - means[1][i] + sums[1] / added};
    for (int a = 0; a < 2; ++a) {
      for (int b = 0; b < 2; ++b)
        spreads[a][b][i] += sums[2 + a + b] - sums[a] * sums[b] / added + shifts[a] * (1 - share) * added * shifts[b];
      means[a][i] += shifts[a] * share;
    }
    errors[i] += sums[5];
  }
  state.add(rows_, rows);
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
  const at::Tensor if_constant = sums.squared_error.where(sums.squared_error.isnan(), sums.squared_error.eq(0));
  return sums.squared_error.div(sums.target).neg().add(1).where(sums.target.ne(0), if_constant);
}

at::Tensor RelativeSquaredError::score(const Sums& sums) const { return sums.squared_error.div(sums.target); }

at::Tensor PearsonCorrelation::score(const Sums& sums) const {
  return sums.joint.div(sums.prediction.sqrt().mul(sums.target.sqrt())).clamp(-1, 1);
}

}  // namespace kindling

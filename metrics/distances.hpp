#pragma once

#include <kindling/engine/metric/metric.hpp>

/// Distances between all of "prediction" and all of "target". They are sums, so they grow with the number of samples.
namespace kindling {

namespace detail {

/// The sum of |error| / scale. A pair whose scale is 0 adds nothing.
class SummedDistance : public Metric {
 protected:
  using Scale = at::Tensor (*)(const at::Tensor& prediction, const at::Tensor& target);

  /// With a null `scale`, the scale is 1.
  SummedDistance(std::string name, Scale scale) : Metric(std::move(name), {"prediction", "target"}), scale_(scale) {}

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const final;
  [[nodiscard]] Value finish(const MetricState& state) const final { return state.number(total_); }

  Scale scale_;
  Accumulator total_ = declare("total");
};

}  // namespace detail

/// The sum of |error|.
struct ManhattanDistance : detail::SummedDistance {
  ManhattanDistance();
};

/// The sum of |error| / (|prediction| + |target|).
struct CanberraDistance : detail::SummedDistance {
  CanberraDistance();
};

/// The sum of |error| / max(prediction, target), for values that are not negative.
struct WaveHedgesDistance : detail::SummedDistance {
  WaveHedgesDistance();
};

}  // namespace kindling

#include <kindling/metrics/distances.hpp>

#include <kindling/metrics/detail/paired.hpp>

namespace kindling {

void detail::SummedDistance::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const Paired pairs(inputs);
  const at::Tensor errors = pairs.error().abs_();
  if (scale_ == nullptr) return state.add(total_, errors.sum());
  const at::Tensor scale = scale_(pairs.prediction, pairs.target);
  state.add(total_, errors.div_(scale).where(scale.ne(0), 0).sum());
}

ManhattanDistance::ManhattanDistance() : SummedDistance("ManhattanDistance", nullptr) {}

CanberraDistance::CanberraDistance()
    : SummedDistance("CanberraDistance",
                     [](const at::Tensor& a, const at::Tensor& b) { return a.abs().add(b.abs()); }) {}

WaveHedgesDistance::WaveHedgesDistance()
    : SummedDistance("WaveHedgesDistance", [](const at::Tensor& a, const at::Tensor& b) { return a.maximum(b); }) {}

}  // namespace kindling

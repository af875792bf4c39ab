#include <kindling/metrics/detail/paired.hpp>

#include <kindling/engine/base/loss.hpp>

namespace kindling::detail {

Paired::Paired(const MetricInputs& inputs)
    : prediction(inputs[0].to(at::kDouble)), target(shaped_like(inputs[0], inputs[1]).to(at::kDouble)) {}

Paired Paired::by_rows() const {
  Paired rows = *this;
  const int64_t samples = prediction.dim() == 0 ? 1 : prediction.size(0);
  rows.prediction = prediction.reshape({samples, -1});
  rows.target = target.reshape({samples, -1});
  return rows;
}

}  // namespace kindling::detail

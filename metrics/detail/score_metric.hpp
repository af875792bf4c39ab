#pragma once

#include <kindling/metrics/detail/classifier_metric.hpp>

namespace kindling::detail {

/// A metric of a classifier's scores, before any decision. Each class is set against the rest.
class ScoreMetric : public ClassifierMetric {
 protected:
  using ClassifierMetric::ClassifierMetric;

  /// All are `[rows, classes]` or `[rows, labels]`.
  struct Scores {
    /// float64 probabilities, and 0 where nothing is counted.
    at::Tensor values;
    at::Tensor is_target;
    at::Tensor counted;
  };

  /// With `may_stay_logits`, logits give log-odds instead of probabilities. They rank alike, and do not round to ties.
  [[nodiscard]] Scores scores_of(MetricState& state, const MetricInputs& inputs, bool may_stay_logits) const;
  /// Which of that many equal parts of [0, 1] each probability is in.
  [[nodiscard]] static at::Tensor bins_of(const at::Tensor& probabilities, int64_t bins);
};

}  // namespace kindling::detail

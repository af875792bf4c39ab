#pragma once

#include <kindling/metrics/detail/classifier_metric.hpp>

namespace kindling::detail {

/// A metric of a classifier's decisions. It keeps no more of their confusion matrix than it needs.
class DecisionMetric : public ClassifierMetric {
 protected:
  enum class Keep {
    /// `[2]`: the wrong decisions and the right ones.
    totals,
    /// `[3, classes]`: how often each class was the target, was predicted, and was both. Binary targets keep the
    /// matrix.
    margins,
    /// `[classes, classes]` with a row per true class, or for binary targets `[labels, 2, 2]`.
    matrix,
  };

  DecisionMetric(std::string name, const ClassificationOptions& options, Keep keep);

  void accumulate(MetricState& state, const MetricInputs& inputs) const final;
  /// The predicted labels, in the shape of the batch's target. NaN gives `nan_label`.
  [[nodiscard]] virtual at::Tensor decide(const ClassifierBatch& batch) const;

  /// The counts, in the form that was asked for. Throws if there are none.
  [[nodiscard]] const at::Tensor& counts(const MetricState& state) const;

  static constexpr int64_t nan_label = std::numeric_limits<int64_t>::min();

 private:
  void count_on_host(MetricState& state, const at::Tensor& predicted, const at::Tensor& target, int64_t classes) const;
  void count_on_device(MetricState& state, const at::Tensor& predicted, const at::Tensor& target,
                       int64_t classes) const;

  ClassificationOptions options_;
  Keep keep_;
  Accumulator counts_ = declare("counts", {.dtype = at::kLong, .shape = std::nullopt});
};

}  // namespace kindling::detail

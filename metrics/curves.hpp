#pragma once

#include <kindling/metrics/detail/score_metric.hpp>

/// Metrics of how well the scores in "prediction" rank each class's samples above the rest. "target" has the classes.
namespace kindling {

struct CurveOptions {
  Predictions predictions = Predictions::classes;
  /// Samples with this target are left out.
  std::optional<int64_t> ignore_index{};
  /// Rounds each probability down to a multiple of 1 / bins, and so needs constant memory. By default all scores are
  /// kept.
  std::optional<int64_t> bins{};
};

namespace detail {

/// Keeps the scores, or a histogram of them.
class CurveMetric : public ScoreMetric {
 protected:
  /// For each distinct score, from the highest down: the positive and the negative samples at or above it, as float64.
  struct Sweep {
    at::Tensor thresholds;
    at::Tensor positives;
    at::Tensor negatives;
  };

  CurveMetric(std::string name, const CurveOptions& options);

  void accumulate(MetricState& state, const MetricInputs& inputs) const final;
  /// Of one class, or of all of them pooled.
  [[nodiscard]] Sweep sweep(const MetricState& state, std::optional<int64_t> of_class) const;
  /// Classes for which `area` is NaN are left out of a mean.
  [[nodiscard]] at::Tensor averaged(const MetricState& state, Averaging averaging,
                                    at::Tensor (*area)(const Sweep&)) const;

 private:
  [[nodiscard]] int64_t classes(const MetricState& state) const;

  std::optional<int64_t> bins_;
  /// `[rows, classes]`, with an odd mark for a positive, an even one for a negative, and -1 for neither.
  Accumulator scores_{};
  Accumulator marks_{};
  /// `[classes, 2, bins]`.
  Accumulator histogram_{};
};

/// Converts the saved state of a CurveMetric of one binary logit to that of two classes. Any other state is unchanged.
NamedTensors curve_of_two_classes(const NamedTensors& saved, int64_t positive_class);

}  // namespace detail

/// The area under the ROC curve. NaN for a class with no positive or no negative sample.
class RocAuc : public detail::CurveMetric {
 public:
  explicit RocAuc(Averaging averaging = Averaging::macro, const CurveOptions& options = {})
      : CurveMetric("RocAuc", options), averaging_(averaging) {}

 private:
  [[nodiscard]] at::Tensor score(const MetricState& state) const override;

  Averaging averaging_;
};

/// The mean of the precision at each positive sample's score. NaN for a class with no positive sample.
class AveragePrecision : public detail::CurveMetric {
 public:
  explicit AveragePrecision(Averaging averaging = Averaging::macro, const CurveOptions& options = {})
      : CurveMetric("AveragePrecision", options), averaging_(averaging) {}

 private:
  [[nodiscard]] at::Tensor score(const MetricState& state) const override;

  Averaging averaging_;
};

/// `[3, points]`: false positive rates, true positive rates and decreasing thresholds, starting at (0, 0) with an
/// infinite threshold. The curve is for one class, or for all classes pooled. Thresholds are probabilities, except for
/// binary logits without bins.
class RocCurve : public detail::CurveMetric {
 public:
  explicit RocCurve(std::optional<int64_t> of_class = {}, const CurveOptions& options = {})
      : CurveMetric("RocCurve", options), of_class_(of_class) {}

 private:
  [[nodiscard]] at::Tensor score(const MetricState& state) const override;

  std::optional<int64_t> of_class_;
};

/// Like RocCurve, but the rows are recalls, precisions and thresholds, and the curve starts at (0, 1).
class PrecisionRecallCurve : public detail::CurveMetric {
 public:
  explicit PrecisionRecallCurve(std::optional<int64_t> of_class = {}, const CurveOptions& options = {})
      : CurveMetric("PrecisionRecallCurve", options), of_class_(of_class) {}

 private:
  [[nodiscard]] at::Tensor score(const MetricState& state) const override;

  std::optional<int64_t> of_class_;
};

}  // namespace kindling

#pragma once

#include <string>
#include <vector>

#include <kindling/metrics/detail/decision_metric.hpp>

/// Metrics of a classifier's decisions in "prediction", against "target". A ratio whose denominator is 0 counts as 0.
namespace kindling {

namespace detail {

/// `hits / (target_share * targets + prediction_share * predictions + hit_share * hits)`, per class or averaged.
class ClassRatio : public DecisionMetric {
 protected:
  struct Shares {
    double target;
    double prediction;
    double hit = 0;
  };

  ClassRatio(std::string name, Shares shares, Averaging averaging, const ClassificationOptions& options)
      : DecisionMetric(std::move(name), options, Keep::margins), shares_(shares), averaging_(averaging) {}

  [[nodiscard]] at::Tensor score(const MetricState& state) const override { return ratio(state, shares_, averaging_); }
  [[nodiscard]] at::Tensor ratio(const MetricState& state, Shares shares, Averaging averaging) const;
  /// float64 `[3, classes]`: targets, predictions and hits. Those of an ignored class are 0.
  [[nodiscard]] at::Tensor margins(const MetricState& state) const;

 private:
  Shares shares_;
  Averaging averaging_;
};

}  // namespace detail

/// Precision: true positives / (true positives + false positives).
struct PrecisionScore : detail::ClassRatio {
  explicit PrecisionScore(Averaging averaging = Averaging::macro, const ClassificationOptions& options = {})
      : ClassRatio("PrecisionScore", {0, 1}, averaging, options) {}
};

/// Recall: true positives / (true positives + false negatives).
struct RecallScore : detail::ClassRatio {
  explicit RecallScore(Averaging averaging = Averaging::macro, const ClassificationOptions& options = {})
      : ClassRatio("RecallScore", {1, 0}, averaging, options) {}
};

/// The harmonic mean of precision and recall, in which recall weighs `beta` squared times as much.
struct FBetaScore : detail::ClassRatio {
  explicit FBetaScore(double beta, Averaging averaging = Averaging::macro, const ClassificationOptions& options = {});
};

struct F1Score : detail::ClassRatio {
  explicit F1Score(Averaging averaging = Averaging::macro, const ClassificationOptions& options = {})
      : ClassRatio("F1Score", {0.5, 0.5}, averaging, options) {}
};

/// F1, under the name that it has in segmentation.
using DiceScore = F1Score;

/// The Jaccard index: true positives / (true positives + false positives + false negatives).
struct IntersectionOverUnion : detail::ClassRatio {
  explicit IntersectionOverUnion(Averaging averaging = Averaging::macro, const ClassificationOptions& options = {})
      : ClassRatio("IntersectionOverUnion", {1, 1, -1}, averaging, options) {}
};

/// `[classes + 2, 4]`: precision, recall, F1 and the number of targets, of each class and then as macro and weighted
/// means.
class ClassificationReport : public detail::ClassRatio {
 public:
  explicit ClassificationReport(const ClassificationOptions& options = {})
      : ClassRatio("ClassificationReport", {}, Averaging::per_class, options) {}

  /// Formats a value of this metric as a text table.
  [[nodiscard]] static std::string table(const Value& value, const std::vector<std::string>& class_names = {});

 private:
  [[nodiscard]] at::Tensor score(const MetricState& state) const override;
};

/// int64 counts with a row per true class: `[classes, classes]`, or for several binary targets `[labels, 2, 2]`.
class ConfusionMatrix : public detail::DecisionMetric {
 public:
  explicit ConfusionMatrix(const ClassificationOptions& options = {})
      : DecisionMetric("ConfusionMatrix", options, Keep::matrix) {}

 private:
  [[nodiscard]] at::Tensor score(const MetricState& state) const override { return counts(state).squeeze(0); }
};

/// The weight of a disagreement: 1, the distance between the two classes' numbers, or the square of that distance.
enum class Disagreement { equal, linear, quadratic };

/// Cohen's kappa: agreement beyond chance. NaN if the agreement expected by chance is 1. Several binary targets are
/// pooled.
class CohenKappa : public detail::DecisionMetric {
 public:
  explicit CohenKappa(Disagreement weights = Disagreement::equal, const ClassificationOptions& options = {})
      : DecisionMetric("CohenKappa", options, Keep::matrix), weights_(weights) {}

 private:
  [[nodiscard]] at::Tensor score(const MetricState& state) const override;

  Disagreement weights_;
};

/// The correlation of predictions and targets; 0 if either is constant. Several binary targets are pooled.
class MatthewsCorrelation : public detail::DecisionMetric {
 public:
  explicit MatthewsCorrelation(const ClassificationOptions& options = {})
      : DecisionMetric("MatthewsCorrelation", options, Keep::margins) {}

 private:
  [[nodiscard]] at::Tensor score(const MetricState& state) const override;
};

}  // namespace kindling

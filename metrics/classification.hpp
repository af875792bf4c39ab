#pragma once

#include <string>
#include <vector>

#include <kindling/metrics/detail/decision_metric.hpp>

/// Metrics of a classifier's decisions in "prediction", against "target". A ratio with nothing to divide by is 0.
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

/// The share of a class's predictions that are right.
struct PrecisionScore : detail::ClassRatio {
  explicit PrecisionScore(Averaging averaging = Averaging::macro, const ClassificationOptions& options = {})
      : ClassRatio("PrecisionScore", {0, 1}, averaging, options) {}
};

/// The share of a class's samples that are found.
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

/// The Jaccard index: what is both target and prediction, over what is either.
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

  /// Such a value as a table of text.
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

/// What a disagreement weighs: 1, the distance of the two classes' numbers, or its square.
enum class Disagreement { equal, linear, quadratic };

/// Agreement beyond chance. NaN if chance alone agrees always. Several binary targets are pooled.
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

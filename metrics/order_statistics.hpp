#pragma once

#include <kindling/metrics/epoch_metric.hpp>

/// Metrics of "prediction" against "target" that keep every value until they are reset. With several targets, each
/// metric is the mean of their values.
namespace kindling {

/// The median of |error|. With an even number of samples, it is the mean of the middle two.
struct MedianAbsoluteError : EpochMetric {
  MedianAbsoluteError();
};

/// The median of |error / target|, as a fraction. A target of 0 is an error.
struct MedianAbsolutePercentageError : EpochMetric {
  MedianAbsolutePercentageError();
};

/// (sum of absolute errors) / (sum of absolute deviations from the target's mean).
struct RelativeAbsoluteError : EpochMetric {
  RelativeAbsoluteError();
};

/// The median of |error| / |target - mean of the targets|.
struct MedianRelativeAbsoluteError : EpochMetric {
  MedianRelativeAbsoluteError();
};

/// The geometric mean of |error| / |target - mean of the targets|.
struct GeometricMeanRelativeAbsoluteError : EpochMetric {
  GeometricMeanRelativeAbsoluteError();
};

/// The correlation of the ranks, with ties at their mean rank. NaN if either is constant.
struct SpearmanCorrelation : EpochMetric {
  SpearmanCorrelation();
};

/// Kendall's tau-b. NaN if either is constant.
struct KendallCorrelation : EpochMetric {
  KendallCorrelation();
};

}  // namespace kindling

#pragma once

#include <kindling/metrics/epoch_metric.hpp>

/// Metrics of "prediction" against "target" that keep every value until they are reset. They are means over the
/// targets.
namespace kindling {

/// With an even number of samples, the mean of the middle two.
struct MedianAbsoluteError : EpochMetric {
  MedianAbsoluteError();
};

/// The median of |error / target|, as a fraction. A target of 0 is an error.
struct MedianAbsolutePercentageError : EpochMetric {
  MedianAbsolutePercentageError();
};

/// The absolute error over that of always predicting the mean.
struct RelativeAbsoluteError : EpochMetric {
  RelativeAbsoluteError();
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

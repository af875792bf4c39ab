#include <kindling/apps/trainer/catalogue/built_in.hpp>
#include <kindling/apps/trainer/task/image_transforms.hpp>
#include <kindling/metrics/distances.hpp>
#include <kindling/metrics/distributions.hpp>
#include <kindling/metrics/images.hpp>
#include <kindling/metrics/kernels.hpp>
#include <kindling/metrics/moments.hpp>
#include <kindling/metrics/order_statistics.hpp>
#include <kindling/metrics/regression.hpp>

namespace kindling::trainer::detail {
namespace {

template <class M, class... Arguments>
MetricFactory for_regression(const Arguments&... arguments) {
  return [=](const Task& task) {
    if (task.kind != TaskKind::regression)
      throw InputError("this metric is for regression, but the loss is for classification");
    return std::make_shared<M>(arguments...);
  };
}

template <class M>
MetricFactory read_regression_metric(Section& /*section*/) {
  return for_regression<M>();
}

double range_key(Section& section) {
  return section.get("range", 1.0, "The distance from black to white.", {.above = 0});
}

// The trainer has a sample's targets in one row.
MetricFactory read_ssim(Section& section) {
  return [make = for_regression<StructuralSimilarity>(range_key(section))](const Task& task) {
    const std::vector<int64_t> shape = image_shape(task, "ssim");
    if (task.outputs % (shape[1] * shape[2]) != 0)
      throw InputError("ssim needs targets of the inputs' height and width");
    std::shared_ptr<Metric> metric = make(task);
    metric->set_transform([shape](std::vector<at::Tensor>& inputs) {
      for (at::Tensor& each : inputs) each = each.reshape({each.size(0), -1, shape[1], shape[2]});
    });
    return metric;
  };
}

}  // namespace

void add_regression_metrics(Catalogue<MetricFactory>& metrics) {
  metrics.add("mae", "Mean absolute error.", read_regression_metric<MeanAbsoluteError>);
  metrics.add("mse", "Mean squared error.", read_regression_metric<MeanSquaredError>);
  metrics.add("rmse", "The root of the mean squared error.", read_regression_metric<RootMeanSquaredError>);
  metrics.add("r2", "The coefficient of determination, averaged over the targets.", read_regression_metric<R2Score>);
  metrics.add("mean_error", "The mean of prediction - target.", read_regression_metric<MeanError>);
  metrics.add("max_error", "The largest absolute error.", read_regression_metric<MaximumError>);
  metrics.add("median_error", "The median absolute error.", read_regression_metric<MedianAbsoluteError>);
  metrics.add("mape", "The mean of |error / target|, as a fraction.",
              read_regression_metric<MeanAbsolutePercentageError>);
  metrics.add("smape", "The mean of 2 |error| / (|prediction| + |target|).",
              read_regression_metric<SymmetricMeanAbsolutePercentageError>);
  metrics.add("pearson", "Pearson's correlation.", read_regression_metric<PearsonCorrelation>);
  metrics.add("spearman", "Spearman's rank correlation.", read_regression_metric<SpearmanCorrelation>);
  metrics.add("kendall", "Kendall's tau-b.", read_regression_metric<KendallCorrelation>);
  metrics.add("cosine_similarity", "The cosine between a sample's predictions and its targets.",
              read_regression_metric<CosineSimilarity>);
  metrics.add("msle", "The mean squared error of log(1 + value).", read_regression_metric<MeanSquaredLogError>);
  metrics.add("rse", "The squared error, divided by that of predicting the mean.",
              read_regression_metric<RelativeSquaredError>);
  metrics.add("rae", "The absolute error, divided by that of predicting the mean.",
              read_regression_metric<RelativeAbsoluteError>);
  metrics.add("median_percentage_error", "The median of |error / target|, as a fraction.",
              read_regression_metric<MedianAbsolutePercentageError>);
  metrics.add("median_relative_error", "The median of |error| / |target - mean of the targets|.",
              read_regression_metric<MedianRelativeAbsoluteError>);
  metrics.add("geometric_error", "The geometric mean of |error|.", read_regression_metric<GeometricMeanAbsoluteError>);
  metrics.add("geometric_relative_error", "The geometric mean of |error| / |target - mean of the targets|.",
              read_regression_metric<GeometricMeanRelativeAbsoluteError>);
  metrics.add("fractional_bias", "The mean of 2 (target - prediction) / (target + prediction).",
              read_regression_metric<FractionalBias>);
  metrics.add("normalized_bias", "The mean of (target - prediction) / target.",
              read_regression_metric<MeanNormalizedBias>);
  metrics.add("manhattan", "The sum of |error|.", read_regression_metric<ManhattanDistance>);
  metrics.add("canberra", "The sum of |error| / (|prediction| + |target|).", read_regression_metric<CanberraDistance>);
  metrics.add("wave_hedges", "The sum of |error| / max(prediction, target).",
              read_regression_metric<WaveHedgesDistance>);
  metrics.add("kl_divergence", "The Kullback-Leibler divergence, for targets that are logits.",
              read_regression_metric<KlDivergence>);
  metrics.add("js_divergence", "The Jensen-Shannon divergence, for targets that are logits.",
              read_regression_metric<JsDivergence>);
  metrics.add("hsic", "The Hilbert-Schmidt independence criterion, for at most 10,000 rows.",
              read_regression_metric<Hsic>);
  metrics.add("pairwise_distance", "The mean p-norm of a row's errors.", [](Section& section) {
    return for_regression<MeanPairwiseDistance>(section.get("p", 2.0, "The order of the norm.", {.above = 0}));
  });
  metrics.add("mmd", "The maximum mean discrepancy between the predictions and the targets.", [](Section& section) {
    return for_regression<MaximumMeanDiscrepancy>(section.get("variance", 1.0, "The Gaussian kernel's.", {.above = 0}));
  });
  metrics.add("psnr", "The peak signal-to-noise ratio of images, in decibels.",
              [](Section& section) { return for_regression<PeakSignalToNoiseRatio>(range_key(section)); });
  metrics.add("ssim", "The structural similarity of images that have the inputs' height and width.", read_ssim);
}

}  // namespace kindling::trainer::detail

#pragma once

#include "support/common.hpp"

namespace test {

/// A metric, and the fields of `sample_outputs` that it reads.
struct MetricCase {
  std::string name;
  std::function<std::shared_ptr<kd::Metric>()> create;
  Strings inputs;
  /// Whether its value is independent of the batching.
  bool lawful = true;

  [[nodiscard]] std::shared_ptr<kd::Metric> make() const {
    auto metric = create();
    metric->set_inputs(inputs);
    return metric;
  }
};

template <class M, class... Arguments>
auto maker(const Arguments&... arguments) {
  return [=] { return std::make_shared<M>(arguments...); };
}

/// Every metric of tensors. A new one joins the property tests and the device tests by a line here.
inline std::vector<MetricCase> all_metrics() {
  using enum kd::Averaging;
  using Options = kd::ClassificationOptions;
  const Strings regression{"estimate", "quantity"};
  const Strings multiclass{"scores", "label"};
  const Strings binary{"estimate", "flags"};
  const Strings images{"picture", "original"};
  const Options logits{kd::Predictions::binary_logits};
  const auto derived = [] {
    return std::make_shared<kd::DerivedMetric>(2 * kd::R2Score() - kd::MedianAbsoluteError() / kd::MaximumError());
  };
  const kd::EpochMetric::Function spread = [](const std::vector<at::Tensor>& fields) {
    return kd::Value(fields[0].std());
  };
  return {
      {"average", maker<kd::Average>(), {"quantity"}},
      {"running_average", maker<kd::RunningAverage>(), {"quantity"}, false},
      {"loss", maker<kd::Loss>(kd::LossFunction(kd::loss::cross_entropy)), multiclass},
      {"sum", maker<kd::Sum>(), {"quantity"}},
      {"minimum", maker<kd::Minimum>(), {"quantity"}},
      {"maximum", maker<kd::Maximum>(), {"quantity"}},
      {"geometric_mean", maker<kd::GeometricMean>(), {"picture"}},
      {"epoch_metric", maker<kd::EpochMetric>(spread, kd::EpochMetricOptions{{"value"}}), {"quantity"}},
      {"derived", derived, regression},

      {"accuracy", maker<kd::Accuracy>(), multiclass},
      {"accuracy_ignoring", maker<kd::Accuracy>(Options{.ignore_index = 0}), multiclass},
      {"binary_accuracy", maker<kd::Accuracy>(logits), binary},
      {"top_2", maker<kd::TopKAccuracy>(2), multiclass},
      {"precision", maker<kd::PrecisionScore>(per_class), multiclass},
      {"recall", maker<kd::RecallScore>(weighted, Options{.ignore_index = 1}), multiclass},
      {"f1", maker<kd::F1Score>(micro, logits), binary},
      {"f_beta", maker<kd::FBetaScore>(2), multiclass},
      {"iou", maker<kd::IntersectionOverUnion>(), multiclass},
      {"report", maker<kd::ClassificationReport>(), multiclass},
      {"confusion", maker<kd::ConfusionMatrix>(), multiclass},
      {"binary_confusion", maker<kd::ConfusionMatrix>(logits), binary},
      {"kappa", maker<kd::CohenKappa>(), multiclass},
      {"matthews", maker<kd::MatthewsCorrelation>(), multiclass},
      {"roc_auc", maker<kd::RocAuc>(), multiclass},
      {"binned_roc_auc", maker<kd::RocAuc>(macro, kd::CurveOptions{kd::Predictions::binary_logits, {}, 20}), binary},
      {"average_precision", maker<kd::AveragePrecision>(), multiclass},
      {"roc_curve", maker<kd::RocCurve>(std::nullopt, kd::CurveOptions{kd::Predictions::binary_logits}), binary},
      {"precision_recall_curve",
       maker<kd::PrecisionRecallCurve>(0, kd::CurveOptions{kd::Predictions::binary_logits, {}, 8}), binary},
      {"brier", maker<kd::BrierScore>(), multiclass},
      {"calibration", maker<kd::CalibrationError>(), multiclass},

      {"mean_error", maker<kd::MeanError>(), regression},
      {"mae", maker<kd::MeanAbsoluteError>(), regression},
      {"mse", maker<kd::MeanSquaredError>(), regression},
      {"rmse", maker<kd::RootMeanSquaredError>(), regression},
      {"msle", maker<kd::MeanSquaredLogError>(), images},
      {"mape", maker<kd::MeanAbsolutePercentageError>(), regression},
      {"smape", maker<kd::SymmetricMeanAbsolutePercentageError>(), regression},
      {"max_error", maker<kd::MaximumError>(), regression},
      {"cosine", maker<kd::CosineSimilarity>(), regression},
      {"distance", maker<kd::MeanPairwiseDistance>(), regression},
      {"r2", maker<kd::R2Score>(), regression},
      {"rse", maker<kd::RelativeSquaredError>(), regression},
      {"pearson", maker<kd::PearsonCorrelation>(), regression},
      {"median_error", maker<kd::MedianAbsoluteError>(), regression},
      {"median_percentage", maker<kd::MedianAbsolutePercentageError>(), regression},
      {"rae", maker<kd::RelativeAbsoluteError>(), regression},
      {"spearman", maker<kd::SpearmanCorrelation>(), regression},
      {"kendall", maker<kd::KendallCorrelation>(), regression},

      {"hit_rate", maker<kd::HitRate>(2), multiclass},
      {"precision_at_k", maker<kd::PrecisionAtK>(1), binary},
      {"recall_at_k", maker<kd::RecallAtK>(1, kd::RankingOptions{.skip_empty = true}), binary},
      {"mrr", maker<kd::MeanReciprocalRank>(3), multiclass},
      {"ndcg", maker<kd::Ndcg>(2), binary},

      {"entropy", maker<kd::Entropy>(), {"scores"}},
      {"kl", maker<kd::KlDivergence>(), regression},
      {"js", maker<kd::JsDivergence>(), regression},
      {"perplexity", maker<kd::Perplexity>(kd::PerplexityOptions{0}), multiclass},
      {"psnr", maker<kd::PeakSignalToNoiseRatio>(1), images},
      {"ssim", maker<kd::StructuralSimilarity>(1, kd::StructuralSimilarityOptions{.window = 2}), images},
  };
}

/// Seeded rows with every field that those metrics read.
inline kd::Dataset sample_outputs(int64_t rows, uint64_t seed) {
  const at::Generator random = seeded(seed);
  const at::Tensor quantity = at::randn({rows, 2}, random);
  return {{"quantity", quantity},
          {"estimate", quantity.add(at::randn({rows, 2}, random), 0.5)},
          {"flags", quantity.gt(0).to(at::kFloat)},
          {"scores", at::randn({rows, 4}, random)},
          {"label", at::randint(4, {rows}, random, at::kLong)},
          {"picture", at::randn({rows, 1, 3, 3}, random).sigmoid()},
          {"original", at::randn({rows, 1, 3, 3}, random).sigmoid()}};
}

/// Whether two values have the same shape and nearly the same numbers, with NaN like NaN.
inline bool alike(const kd::Value& a, const kd::Value& b, double tolerance = 0) {
  UNSCOPED_INFO(Catch::Detail::stringify(numbers_in(a.tensor()))
                << " and " << Catch::Detail::stringify(numbers_in(b.tensor())));
  return a.tensor().sizes() == b.tensor().sizes() &&
         a.tensor().allclose(b.tensor(), tolerance, tolerance, /*equal_nan=*/true);
}

}  // namespace test

#pragma once

#include <ATen/ops/cat.h>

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
  const Strings clusters{"estimate", "group"};
  const Strings text{"tokens", "reference"};
  const Strings boxes{"detections", "boxes"};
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
      {"fractional_bias", maker<kd::FractionalBias>(), images},
      {"normalized_bias", maker<kd::MeanNormalizedBias>(), images},
      {"geometric_error", maker<kd::GeometricMeanAbsoluteError>(), regression},
      {"geometric_relative", maker<kd::GeometricMeanRelativeAbsoluteError>(), regression},
      {"median_relative", maker<kd::MedianRelativeAbsoluteError>(), regression},
      {"manhattan", maker<kd::ManhattanDistance>(), regression},
      {"canberra", maker<kd::CanberraDistance>(), regression},
      {"wave_hedges", maker<kd::WaveHedgesDistance>(), images},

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

      {"mutual_information", maker<kd::MutualInformation>(), {"scores"}},
      {"inception_score", maker<kd::InceptionScore>(), {"scores"}},
      {"fid", maker<kd::FrechetInceptionDistance>(), regression},
      {"mmd", maker<kd::MaximumMeanDiscrepancy>(), {"estimate", "flags"}},
      {"hsic", maker<kd::Hsic>(), regression},
      {"silhouette", maker<kd::SilhouetteScore>(), clusters},
      {"davies_bouldin", maker<kd::DaviesBouldinScore>(), clusters},
      {"calinski_harabasz", maker<kd::CalinskiHarabaszScore>(), clusters},
      {"selection_rate", maker<kd::SelectionRate>(), {"scores"}},
      {"per_group", [] { return std::make_shared<kd::PerGroup>(kd::SelectionRate()); }, {"scores", "group"}},
      {"group_difference",
       [] { return std::make_shared<kd::GroupDifference>(kd::Accuracy()); },
       {"scores", "label", "group"}},

      {"entity_f1", maker<kd::EntityF1>(Strings{"O", "B-X", "I-X", "S-Y"}), multiclass},
      {"bleu", maker<kd::Bleu>(), text},
      {"sentence_bleu", maker<kd::Bleu>(kd::BleuOptions{2, kd::BleuSmoothing::add_one, macro}), text},
      {"rouge_2", maker<kd::Rouge>(kd::RougeOptions{.n = 2, .best_reference = true}), text},
      {"rouge_l", maker<kd::Rouge>(), text},
      {"token_error_rate", maker<kd::TokenErrorRate>(), text},
      {"detection_precision", maker<kd::DetectionAveragePrecision>(), boxes},
      {"detection_recall", maker<kd::DetectionAverageRecall>(), boxes},
  };
}

/// Seeded rows with every field that those metrics read.
inline kd::Dataset sample_outputs(int64_t rows, uint64_t seed) {
  const at::Generator random = seeded(seed);
  const at::Tensor quantity = at::randn({rows, 2}, random);
  kd::Dataset data{{"quantity", quantity},
                   {"estimate", quantity.add(at::randn({rows, 2}, random), 0.5)},
                   {"flags", quantity.gt(0).to(at::kFloat)},
                   {"scores", at::randn({rows, 4}, random)},
                   {"label", at::randint(4, {rows}, random, at::kLong)},
                   {"picture", at::randn({rows, 1, 3, 3}, random).sigmoid()},
                   {"original", at::randn({rows, 1, 3, 3}, random).sigmoid()}};
  data.add({"group", at::arange(rows, at::kLong).remainder(3)});
  const at::Tensor places = at::arange(7, at::kLong);
  for (const char* name : {"tokens", "reference"})
    data.add({name,
              at::randint(3, {rows, 7}, random, at::kLong).where(places.lt(at::randint(1, 8, {rows, 1}, random)), -1)});
  const at::Tensor corners = at::randint(4, {rows, 3, 4}, random).add(floats({0, 0, 6, 6}));
  const at::Tensor classes = at::randint(-1, 2, {rows, 3, 1}, random);
  const at::Tensor shifted = corners.add(at::randint(2, {rows, 3, 4}, random));
  data.add({"detections", at::cat({shifted, at::randint(9, {rows, 3, 1}, random), classes}, 2)});
  data.add({"boxes", at::cat({corners, classes}, 2)});
  return data;
}

/// Whether two values have the same shape and nearly the same numbers, with NaN like NaN.
inline bool alike(const kd::Value& a, const kd::Value& b, double tolerance = 0) {
  UNSCOPED_INFO(Catch::Detail::stringify(numbers_in(a.tensor()))
                << " and " << Catch::Detail::stringify(numbers_in(b.tensor())));
  return a.tensor().sizes() == b.tensor().sizes() &&
         a.tensor().allclose(b.tensor(), tolerance, tolerance, /*equal_nan=*/true);
}

}  // namespace test

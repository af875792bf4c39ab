#include <map>
#include <vector>

#include <kindling/apps/bench/features/subjects.hpp>
#include <kindling/engine/io/safetensors.hpp>
#include <kindling/metrics/accuracy.hpp>
#include <kindling/metrics/average.hpp>
#include <kindling/metrics/calibration.hpp>
#include <kindling/metrics/classification.hpp>
#include <kindling/metrics/clustering.hpp>
#include <kindling/metrics/curves.hpp>
#include <kindling/metrics/detection.hpp>
#include <kindling/metrics/distributions.hpp>
#include <kindling/metrics/entities.hpp>
#include <kindling/metrics/fairness.hpp>
#include <kindling/metrics/generative.hpp>
#include <kindling/metrics/images.hpp>
#include <kindling/metrics/moments.hpp>
#include <kindling/metrics/order_statistics.hpp>
#include <kindling/metrics/ranking.hpp>
#include <kindling/metrics/regression.hpp>
#include <kindling/metrics/sequences.hpp>

namespace kindling::bench {
namespace {

SharedMetric metric_for(const Json& settings) {
  const std::map<std::string, SharedMetric> metrics{
      {"accuracy", Accuracy()},
      {"F1", F1Score()},
      {"confusion matrix", ConfusionMatrix()},
      {"ROC AUC", RocAuc()},
      {"calibration error", CalibrationError()},
      {"mean squared error", MeanSquaredError()},
      {"R2", R2Score()},
      {"Spearman correlation", SpearmanCorrelation()},
      {"hit rate", HitRate()},
      {"perplexity", Perplexity()},
      {"SSIM", StructuralSimilarity(1)},
      {"FID", FrechetInceptionDistance()},
      {"Davies-Bouldin", DaviesBouldinScore()},
      {"entity F1", EntityF1(settings.at("tags").get<std::vector<std::string>>())},
      {"BLEU", Bleu()},
      {"detection mAP", DetectionAveragePrecision()},
      {"group difference", GroupDifference(SelectionRate())},
      {"average", Average("prediction")}};
  return metrics.at(text_of(settings, "kind"));
}

}  // namespace

Work metric_work(const Json& settings) {
  const NamedTensors tensors = read_safetensors(text_of(settings, "path")).tensors;
  std::vector<Output> outputs;
  for (int64_t batch = 0; batch < tensors["target"].size(0); ++batch) {
    const at::Tensor target = tensors["target"][batch];
    outputs.push_back({{"prediction", tensors["prediction"][batch]}, {"target", target}, {"group", target}});
  }
  return [outputs, metric = metric_for(settings)] {
    metric->reset();
    for (const Output& output : outputs) metric->update(output);
    return metric->compute().tensor().flatten()[0].item<double>();
  };
}

}  // namespace kindling::bench

// Computes metrics for the Python checks: score_metrics CASES RESULTS. Each case of the safetensors file CASES has a
// name in the metadata, with the metric and its options as JSON, and the tensors NAME/0, NAME/1 and so on.
#include <iostream>

#include <nlohmann/json.hpp>

#include <kindling/kindling.hpp>

namespace kd = kindling;
using Json = nlohmann::json;

namespace {

std::optional<int64_t> integer(const Json& options, const char* key) {
  return options.contains(key) ? std::optional(options[key].get<int64_t>()) : std::nullopt;
}

template <class Enum>
Enum choice(const Json& options, const char* key, const std::vector<std::string>& names) {
  return static_cast<Enum>(std::ranges::find(names, options.value(key, names.front())) - names.begin());
}

kd::SharedMetric make(const Json& o) {
  const auto average = choice<kd::Averaging>(o, "average", {"macro", "micro", "weighted", "per_class"});
  const auto kind =
      choice<kd::Predictions>(o, "predictions", {"classes", "logits", "probabilities", "class_probabilities"});
  const kd::ClassificationOptions decisions{kind, integer(o, "ignore"), o.value("threshold", 0.5),
                                            integer(o, "classes")};
  const kd::CurveOptions curve{kind, integer(o, "ignore"), integer(o, "bins")};
  const int64_t k = o.value("k", 1);
  const kd::RankingOptions ranking{o.value("skip_empty", false)};
  const kd::Model features([](const kd::Batch& batch) { return batch["input"].flatten(1).tanh().cumsum(1); },
                           kd::NamedTensors());
  const kd::DetectionOptions detection{o.value("thresholds", kd::DetectionOptions().iou_thresholds),
                                       o.value("most", 100), o.value("min_area", 0.0), o.value("max_area", 1e10)};
  const std::vector<kd::SharedMetric> all{
      kd::Accuracy(decisions),
      kd::TopKAccuracy(k),
      kd::PrecisionScore(average, decisions),
      kd::RecallScore(average, decisions),
      kd::F1Score(average, decisions),
      kd::FBetaScore(2, average, decisions),
      kd::IntersectionOverUnion(average, decisions),
      kd::ClassificationReport(decisions),
      kd::ConfusionMatrix(decisions),
      kd::MatthewsCorrelation(decisions),
      kd::CohenKappa(choice<kd::Disagreement>(o, "weights", {"equal", "linear", "quadratic"}), decisions),
      kd::RocAuc(average, curve),
      kd::AveragePrecision(average, curve),
      kd::RocCurve(integer(o, "of_class"), curve),
      kd::PrecisionRecallCurve(integer(o, "of_class"), curve),
      kd::BrierScore({kind, integer(o, "ignore")}),
      kd::CalibrationError({kind, integer(o, "ignore")}),
      kd::MeanError(),
      kd::MeanAbsoluteError(),
      kd::MeanSquaredError(),
      kd::RootMeanSquaredError(),
      kd::MeanSquaredLogError(),
      kd::MeanAbsolutePercentageError(),
      kd::SymmetricMeanAbsolutePercentageError(),
      kd::MaximumError(),
      kd::CosineSimilarity(),
      kd::MeanPairwiseDistance(3),
      kd::R2Score(),
      kd::RelativeSquaredError(),
      kd::PearsonCorrelation(),
      kd::MedianAbsoluteError(),
      kd::MedianAbsolutePercentageError(),
      kd::RelativeAbsoluteError(),
      kd::SpearmanCorrelation(),
      kd::KendallCorrelation(),
      kd::HitRate(k, ranking),
      kd::PrecisionAtK(k, ranking),
      kd::RecallAtK(k, ranking),
      kd::MeanReciprocalRank(k, ranking),
      kd::Ndcg(k, ranking),
      kd::Entropy(),
      kd::KlDivergence(),
      kd::JsDivergence(),
      kd::Perplexity({integer(o, "ignore")}),
      kd::PeakSignalToNoiseRatio(2),
      kd::StructuralSimilarity(2),
      kd::FractionalBias(),
      kd::MeanNormalizedBias(),
      kd::GeometricMeanAbsoluteError(),
      kd::GeometricMeanRelativeAbsoluteError(),
      kd::MedianRelativeAbsoluteError(),
      kd::ManhattanDistance(),
      kd::CanberraDistance(),
      kd::WaveHedgesDistance(),
      kd::MutualInformation(),
      kd::FrechetInceptionDistance(features),
      kd::InceptionScore(features),
      kd::MaximumMeanDiscrepancy(o.value("variance", 1.0)),
      kd::Hsic(o.contains("variance") ? kd::HsicOptions{o["variance"].get<double>(), 1} : kd::HsicOptions()),
      kd::SilhouetteScore(),
      kd::DaviesBouldinScore(),
      kd::CalinskiHarabaszScore(),
      kd::SelectionRate(),
      kd::PerGroup(kd::Accuracy()),
      o.contains("parity") ? kd::GroupDifference(kd::SelectionRate()) : kd::GroupDifference(kd::Accuracy()),
      kd::Bleu({o.value("n", 4), choice<kd::BleuSmoothing>(o, "smooth", {"no_smooth", "smooth1", "smooth2"}),
                o.at("metric") == "Bleu" ? average : kd::Averaging::micro}),
      kd::Rouge({integer(o, "n"), o.value("alpha", 0.5), o.value("best", false)}),
      kd::TokenErrorRate(),
      kd::EntityF1(o.value("tags", std::vector<std::string>{"O"})),
      kd::DetectionAveragePrecision(detection),
      kd::DetectionAverageRecall(detection),
      kd::Average(),
      kd::Sum(),
      kd::Minimum(),
      kd::Maximum(),
      kd::GeometricMean()};
  return all.at(
      std::ranges::find(all, o.at("metric").get<std::string>(), [](const auto& each) { return each->name(); }) -
      all.begin());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw kd::InputError("usage: score_metrics CASES RESULTS");
  const kd::Safetensors cases = kd::read_safetensors(argv[1]);
  kd::Safetensors results;
  for (const auto& each : cases.metadata) {
    const std::string& name = each.first;
    const kd::SharedMetric metric = make(Json::parse(each.second));
    constexpr int64_t batch = 17;
    for (int64_t from = 0; from < cases.tensors[name + "/0"].size(0); from += batch) {
      kd::Output rows;
      for (int place = 0; const std::string& input : metric->inputs())
        rows.set({input, cases.tensors[c10::str(name, '/', place++)].slice(0, from, from + batch)});
      metric->update(rows);
    }
    results.tensors.add(name, metric->compute().tensor().to(at::kDouble));
  }
  kd::write_safetensors(argv[2], results);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

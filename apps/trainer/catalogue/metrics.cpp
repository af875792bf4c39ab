#include <ATen/ops/stack.h>

#include <kindling/apps/trainer/catalogue/built_in.hpp>
#include <kindling/apps/trainer/task/objective.hpp>
#include <kindling/metrics/accuracy.hpp>
#include <kindling/metrics/calibration.hpp>
#include <kindling/metrics/classification.hpp>
#include <kindling/metrics/clustering.hpp>
#include <kindling/metrics/curves.hpp>
#include <kindling/metrics/device_memory.hpp>
#include <kindling/metrics/distributions.hpp>
#include <kindling/metrics/entities.hpp>
#include <kindling/metrics/ranking.hpp>
#include <kindling/metrics/throughput.hpp>

namespace kindling::trainer::detail {
namespace {

using Made = std::shared_ptr<Metric>;

void require_classes(const Task& task) {
  if (task.kind == TaskKind::regression) throw InputError("this metric needs the loss cross_entropy or bce");
}

template <class M, class... Arguments>
Made with_transform(MetricTransform transform, const Arguments&... arguments) {
  Made metric = std::make_shared<M>(arguments...);
  metric->set_transform(std::move(transform));
  return metric;
}

ClassificationOptions options_for(const Task& task, Predictions predictions = Predictions::classes) {
  return {predictions, ignored_label_of(task)};
}

// Whether the task has one label per sample, or per position.
bool has_one_label(const Task& task) {
  return task.kind == TaskKind::multiclass || (task.kind == TaskKind::binary && task.outputs == 1);
}

// A metric of a score per class. The one logit of bce stands for the scores (0, logit), which give its probabilities.
template <class M, class... Arguments>
Made of_class_scores(const Task& task, const Arguments&... arguments) {
  if (!has_one_label(task)) throw InputError("this metric needs the loss cross_entropy, or bce with one target");
  if (task.kind == TaskKind::multiclass) return std::make_shared<M>(arguments...);
  const auto as_two_scores = [](std::vector<at::Tensor>& inputs) {
    const at::Tensor logit = inputs[0].reshape({-1});
    inputs[0] = at::stack({logit.new_zeros(logit.sizes()), logit}, 1);
    if (inputs.size() > 1) inputs[1] = inputs[1].to(at::kLong);
  };
  return with_transform<M>(as_two_scores, arguments...);
}

// Under bce, release 0.1.0 saved the positive class's scores alone.
template <class M>
class AreaOfEachClass : public M {
 public:
  AreaOfEachClass(Averaging averaging, const CurveOptions& options, int64_t positive_class)
      : M(averaging, options), positive_class_(positive_class) {}

 private:
  [[nodiscard]] NamedTensors migrated(const NamedTensors& saved) const override {
    return kindling::detail::curve_of_two_classes(saved, positive_class_);
  }

  int64_t positive_class_;
};

// A metric that treats all classes alike. It sees the threshold's decisions, under the classes' own numbers.
template <class M, class... Arguments>
Made of_decisions(const Task& task, const Arguments&... arguments) {
  require_classes(task);
  if (task.kind == TaskKind::multiclass && task.threshold == 0.5)
    return std::make_shared<M>(arguments..., options_for(task));
  Task by_number = task;
  by_number.positive_class = 1;
  if (task.positive_class == 0) by_number.threshold = 1 - task.threshold;
  return with_transform<M>(as_binary(by_number, /*at_threshold=*/true), arguments...,
                           options_for(task, Predictions::binary_logits));
}

// Nothing stands for the positive class, or with more than two for the macro average.
std::optional<Averaging> averaging_key(Section& section) {
  return section.choice<std::optional<Averaging>>(
      "average",
      {{"auto", std::nullopt},
       {"macro", Averaging::macro},
       {"micro", Averaging::micro},
       {"weighted", Averaging::weighted},
       {"per_class", Averaging::per_class}},
      "How the classes' values become one. auto is the positive class's if there are two, and otherwise macro.");
}

template <class M, class... Arguments>
MetricFactory class_ratio(Section& section, const Arguments&... arguments) {
  return [=, averaging = averaging_key(section)](const Task& task) {
    require_classes(task);
    if (class_count(task) > 2)
      return Made(std::make_shared<M>(arguments..., averaging.value_or(Averaging::macro), options_for(task)));
    const MetricTransform binary = as_binary(task, /*at_threshold=*/true);
    if (!averaging || (task.kind == TaskKind::binary && task.outputs > 1))
      return with_transform<M>(binary, arguments..., averaging.value_or(Averaging::macro),
                               options_for(task, Predictions::binary_logits));
    const auto as_two_scores = [binary, positive = task.positive_class](std::vector<at::Tensor>& inputs) {
      const at::Tensor target = inputs[1];
      binary(inputs);
      const at::Tensor of_one = inputs[0].reshape({-1}).mul(positive == 1 ? 1 : -1);
      inputs = {at::stack({of_one.neg(), of_one}, 1), target.to(at::kLong).flatten()};
    };
    return with_transform<M>(as_two_scores, arguments..., *averaging, options_for(task));
  };
}

template <class M>
MetricFactory read_area(Section& section) {
  const auto bins = section.optional<int64_t>(
      "bins", "Rounds the probabilities to this many levels, for constant memory.", {.at_least = 2, .at_most = 1e6});
  return [bins, averaging = averaging_key(section)](const Task& task) {
    require_classes(task);
    const Averaging how = averaging.value_or(Averaging::macro);
    if (class_count(task) > 2 || (averaging && has_one_label(task)))
      return of_class_scores<AreaOfEachClass<M>>(
          task, how, CurveOptions{.ignore_index = ignored_label_of(task), .bins = bins}, task.positive_class);
    return with_transform<M>(as_binary(task, /*at_threshold=*/false), how,
                             CurveOptions{Predictions::binary_logits, ignored_label_of(task), bins});
  };
}

void add_classification_metrics(Catalogue<MetricFactory>& metrics) {
  metrics.add("accuracy", "The share of labels that are predicted right.",
              [](Section&) { return of_decisions<Accuracy>; });
  metrics.add("top_k_accuracy", "The share of labels that are among the k highest scores.", [](Section& section) {
    return [k = section.get<int64_t>("k", 5, "How many classes count.", {.at_least = 1})](const Task& task) {
      return of_class_scores<TopKAccuracy>(task, k, TopKOptions{ignored_label_of(task)});
    };
  });
  metrics.add("precision", "The share of a class's predictions that are right.", class_ratio<PrecisionScore>);
  metrics.add("recall", "The share of a class's samples that are found.", class_ratio<RecallScore>);
  metrics.add("f1", "The harmonic mean of precision and recall.", class_ratio<F1Score>);
  metrics.add("f_beta", "The same, with recall weighing beta squared times as much.", [](Section& section) {
    return class_ratio<FBetaScore>(section, section.get("beta", 2.0, "Above 1 favours recall.", {.at_least = 0}));
  });
  metrics.add("iou", "Intersection over union, the Jaccard index.", class_ratio<IntersectionOverUnion>);
  metrics.add("confusion_matrix", "Counts, with a row per true class.", [](Section&) { return confusion_matrix_for; });
  metrics.add("cohen_kappa", "Agreement beyond chance.", [](Section& section) {
    const auto weights = section.choice<Disagreement>(
        "weights",
        {{"equal", Disagreement::equal}, {"linear", Disagreement::linear}, {"quadratic", Disagreement::quadratic}},
        "What a disagreement weighs, for classes that have an order.");
    return [weights](const Task& task) { return of_decisions<CohenKappa>(task, weights); };
  });
  metrics.add("matthews", "Matthews' correlation coefficient.",
              [](Section&) { return of_decisions<MatthewsCorrelation>; });
  metrics.add("roc_auc", "The area under the ROC curve, with each class against the rest.", read_area<RocAuc>);
  metrics.add("average_precision", "The area under the curve of precision and recall.", read_area<AveragePrecision>);
  metrics.add("brier", "The mean squared error of the probabilities.", [](Section&) {
    return [](const Task& task) {
      require_classes(task);
      const Predictions predictions = task.kind == TaskKind::binary ? Predictions::binary_logits : Predictions::classes;
      return std::make_shared<BrierScore>(options_for(task, predictions));
    };
  });
  metrics.add("calibration_error", "How far the confidence is from the accuracy.", [](Section& section) {
    return [bins = section.get("bins", CalibrationOptions().bins, "The ranges of confidence.",
                               {.at_least = 1, .at_most = 1e6})](const Task& task) {
      require_classes(task);
      if (has_one_label(task))
        return of_class_scores<CalibrationError>(
            task, CalibrationOptions{.ignore_index = ignored_label_of(task), .bins = bins});
      return Made(std::make_shared<CalibrationError>(CalibrationOptions{Predictions::binary_logits, {}, bins}));
    };
  });
  metrics.add("entity_f1", "For tags like B-PER: the F1 of whole entities.", [](Section&) {
    return [](const Task& task) { return Made(std::make_shared<EntityF1>(task.targets.classes)); };
  });
  metrics.add("perplexity", "e to the cross-entropy.", [](Section&) {
    return
        [](const Task& task) { return of_class_scores<Perplexity>(task, PerplexityOptions{ignored_label_of(task)}); };
  });
}

// A metric of each sample's scores as a whole, against its one label or against nothing.
template <class M>
MetricFactory read_label_metric(Section& /*section*/) {
  return [](const Task& task) {
    if (ignored_label_of(task)) throw InputError("this metric needs one label per row, as it cannot leave out padding");
    return of_class_scores<M>(task);
  };
}

// The items are the classes, or else the targets, whose values are then their relevances.
template <class M>
MetricFactory read_ranking_metric(Section& section) {
  const auto k = section.get<int64_t>("k", 10, "How many of the highest scores count.", {.at_least = 1});
  const RankingOptions options{section.get("skip_empty", false, "Whether a row with no relevant item is left out.")};
  return [=](const Task& task) {
    if (task.outputs < 2 || !task.label_shape.empty())
      throw InputError(
          "this metric ranks a row's scores, so it needs one label of several classes, or several targets");
    return std::make_shared<M>(k, options);
  };
}

void add_ranking_metrics(Catalogue<MetricFactory>& metrics) {
  metrics.add("hit_rate", "The share of rows with a relevant item among the top k.", read_ranking_metric<HitRate>);
  metrics.add("precision_at_k", "The share of the top k that is relevant.", read_ranking_metric<PrecisionAtK>);
  metrics.add("recall_at_k", "The share of the relevant items that is among the top k.",
              read_ranking_metric<RecallAtK>);
  metrics.add("mrr", "The mean reciprocal rank of the first relevant item.", read_ranking_metric<MeanReciprocalRank>);
  metrics.add("ndcg", "Normalized discounted cumulative gain.", read_ranking_metric<Ndcg>);
}

void add_score_metrics(Catalogue<MetricFactory>& metrics) {
  metrics.add("entropy", "The entropy of the predicted distribution.", read_label_metric<Entropy>);
  metrics.add("mutual_information", "The mutual information between the rows and their predicted classes.",
              read_label_metric<MutualInformation>);
  metrics.add("silhouette", "How well the logits cluster by the true class.", read_label_metric<SilhouetteScore>);
  metrics.add("davies_bouldin", "The same by Davies and Bouldin; lower is better.",
              read_label_metric<DaviesBouldinScore>);
  metrics.add("calinski_harabasz", "The same as a ratio of variances.", read_label_metric<CalinskiHarabaszScore>);
}

}  // namespace

std::shared_ptr<Metric> confusion_matrix_for(const Task& task) { return of_decisions<ConfusionMatrix>(task); }

void add_metric_types(Catalogue<MetricFactory>& metrics) {
  add_classification_metrics(metrics);
  add_score_metrics(metrics);
  add_ranking_metrics(metrics);
  add_regression_metrics(metrics);
  metrics.add("throughput", "Samples per second.",
              [](Section&) { return [](const Task&) { return std::make_shared<Throughput>(); }; });
  metrics.add("device_memory", "A GPU's memory, in bytes.", [](Section& section) {
    const auto figure = section.choice<MemoryFigure>(
        "figure",
        {{"peak", MemoryFigure::peak}, {"allocated", MemoryFigure::allocated}, {"reserved", MemoryFigure::reserved}},
        "The most in tensors at any time, the most in tensors after a step, or the most that LibTorch held.");
    return [figure](const Task& task) { return std::make_shared<DeviceMemory>(task.device, figure); };
  });
}

}  // namespace kindling::trainer::detail

#include <kindling/apps/trainer/task/objective.hpp>

#include <algorithm>
#include <cmath>

#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include <kindling/apps/trainer/task/targets.hpp>
#include <kindling/engine/base/detail/ignored_label.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/metrics/distributions.hpp>
#include <kindling/metrics/ranking.hpp>

namespace kindling::trainer::detail {
namespace {

int64_t class_named(const Task& task, const std::string& label) {
  std::vector<std::string> labels;
  for (int64_t index = 0; index < class_count(task); ++index) {
    if (labels.emplace_back(class_label(task, index)) == label) return index;
  }
  throw InputError("there is no class \"", label, "\"; ", kindling::detail::suggest(label, labels));
}

// [classes, targets], as float64.
at::Tensor rows_per_class(const Splits& splits) {
  const at::Tensor& targets = splits.train["target"].values;
  if (splits.task.kind == TaskKind::multiclass) {
    at::Tensor counts = targets.new_zeros({splits.task.outputs}, at::kDouble);
    kindling::detail::for_each_piece(splits.train["target"], [&](const at::Tensor& labels, int64_t /*first*/) {
      counts += labels.masked_select(labels.ge(0)).bincount({}, splits.task.outputs);
    });
    return counts.unsqueeze(1);
  }
  const at::Tensor ones = sum_over_rows(splits.train["target"]);
  return at::stack({ones.neg().add(splits.train.rows()), ones});
}

void warn_of_imbalance(const Task& task, const at::Tensor& rows) {
  if (rows.size(1) != 1) return;
  const at::Tensor present = rows.where(rows.gt(0), rows.max());
  if (present.min().item<double>() * 9 > rows.max().item<double>()) return;
  warn(c10::str("the classes are imbalanced: \"", class_label(task, rows.argmax().item<int64_t>()), "\" has ",
                rows.max().item<int64_t>(), " training rows and \"",
                class_label(task, present.argmin().item<int64_t>()), "\" has ", present.min().item<int64_t>(),
                ", so accuracy says little; consider the metric f1, and classes.weights \"balanced\""));
}

// Such a metric says nothing of one target alone.
bool compares_targets(const Metric& metric) {
  return dynamic_cast<const kindling::detail::RankingMetric*>(&metric) != nullptr ||
         dynamic_cast<const KlDivergence*>(&metric) != nullptr || dynamic_cast<const JsDivergence*>(&metric) != nullptr;
}

}  // namespace

int64_t class_count(const Task& task) {
  return task.kind == TaskKind::multiclass ? task.outputs : (task.kind == TaskKind::binary ? 2 : 0);
}

std::optional<int64_t> ignored_label_of(const Task& task) {
  return task.label_shape.empty() ? std::nullopt : std::optional<int64_t>(kindling::detail::ignored_label);
}

std::string class_label(const Task& task, int64_t index) {
  if (index < 0) return {};
  return index < std::ssize(task.targets.classes) ? task.targets.classes[index] : std::to_string(index);
}

void settle_classes(const ClassOptions& options, Splits& splits) {
  Task& task = splits.task;
  const auto* by_label = std::get_if<std::map<std::string, double>>(&options.weights);
  const bool has_weights = by_label == nullptr || !by_label->empty();
  if (task.kind == TaskKind::regression) {
    if (has_weights || options.positive || options.threshold)
      throw InputError("this is regression, which has no classes");
    return;
  }
  if ((options.positive || options.threshold) && class_count(task) != 2)
    throw InputError("\"positive\" and \"threshold\" are for two classes, but there are ", class_count(task));
  if (options.positive) task.positive_class = class_named(task, *options.positive);
  task.threshold = options.threshold.value_or(task.threshold);

  if (!has_weights && !task.label_shape.empty()) return;
  const at::Tensor rows = rows_per_class(splits);
  if (!has_weights) return warn_of_imbalance(task, rows);
  at::Tensor weights = rows.new_ones(rows.sizes());
  if (by_label == nullptr) {
    weights = rows.reciprocal().where(rows.gt(0), 0);
  } else {
    for (const auto& [label, weight] : *by_label) weights[class_named(task, label)].fill_(weight);
  }
  // A training row weighs 1 on average, so the loss is a plain mean, and does not depend on the batching.
  weights = weights.div(weights.mul(rows).sum(0).div(rows.sum(0))).contiguous();
  if (!weights.isfinite().all().item<bool>()) throw InputError("every training row has a weight of 0");
  task.class_weights.assign(weights.const_data_ptr<double>(), weights.const_data_ptr<double>() + weights.numel());
}

LossFunction loss_for(const LossChoice& loss, const Task& task) {
  // Only a label per position can be -100, so only then do the labels have to be counted.
  const bool counts =
      !task.label_shape.empty() && kindling::detail::is_function(loss.function, kindling::detail::cross_entropy_of_all);
  if (task.class_weights.empty()) return counts ? loss::cross_entropy : loss.function;
  if (!loss.weighted) throw InputError("this loss takes no class weights");
  const at::Tensor weights = at::tensor(task.class_weights, at::kDouble).to(task.device, at::kFloat);
  return loss.weighted(task.kind == TaskKind::binary ? weights.view({2, -1}) : weights);
}

MetricTransform as_binary(const Task& task, bool at_threshold) {
  const double shift = at_threshold ? std::log(task.threshold / (1 - task.threshold)) : 0;
  return [shift, kind = task.kind, positive = task.positive_class,
          ignored = ignored_label_of(task)](std::vector<at::Tensor>& inputs) {
    at::Tensor logit = inputs[0].to(at::kDouble);
    if (kind == TaskKind::multiclass) logit = logit.select(1, 1).sub(logit.select(1, 0));
    logit = (positive == 1 ? logit : logit.neg()).sub(shift);
    const at::Tensor is_positive = inputs[1].eq(positive).to(at::kLong);
    inputs = {ignored ? logit.flatten() : logit,
              ignored ? is_positive.where(inputs[1].ne(*ignored), *ignored).flatten() : is_positive};
  };
}

std::function<at::Tensor(const at::Tensor&)> to_own_units(const Task& task) {
  if (task.targets.scales.empty()) return std::identity();
  return [scales = at::tensor(task.targets.scales, at::kDouble).to(task.device),
          offsets = at::tensor(task.targets.offsets, at::kDouble).to(task.device)](const at::Tensor& values) {
    return offsets.addcmul(values.to(at::kDouble), scales);
  };
}

std::map<std::string, Goal> add_task_metric(Engine& engine, const std::string& name, const MetricFactory& make,
                                            const Task& task) {
  std::map<std::string, Goal> goals;
  const auto add = [&](const std::string& label, std::optional<int64_t> target) {
    const std::shared_ptr<Metric> metric = make(task);
    const bool scores = metric->inputs() == std::vector<std::string>{"prediction", "target"};
    if (target && (!scores || compares_targets(*metric))) return;
    if (scores && (target || !task.targets.scales.empty())) {
      if (!task.targets.scales.empty()) metric->set_inputs({"prediction", kindling::detail::raw_target});
      metric->set_transform([target, convert = to_own_units(task), own = metric->transform()](auto& inputs) {
        inputs[0] = convert(inputs[0]);
        for (at::Tensor& each : inputs) each = target ? each.narrow(1, *target, 1) : each;
        if (own) own(inputs);
      });
    }
    if (metric->transform()) metric->set_transform(kindling::detail::FixedTransform{metric->transform()});
    goals[label] = engine.add_metric(label, metric)->goal();
  };
  add(name, std::nullopt);
  const auto& targets = task.targets.names;
  for (int64_t i = 0; targets.size() > 1 && i < std::ssize(targets); ++i) add(c10::str(name, '/', targets[i]), i);
  return goals;
}

}  // namespace kindling::trainer::detail

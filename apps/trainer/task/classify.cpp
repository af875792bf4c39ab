#include <kindling/apps/trainer/task/classify.hpp>

#include <ATen/ops/cat.h>

#include <kindling/apps/trainer/task/objective.hpp>

namespace kindling::trainer::detail {

PredictorResult with_labels(PredictorResult result, const Task& task) {
  const auto classes = result.values.accessor<int64_t, 2>();
  for (int64_t row = 0; row < classes.size(0); ++row) result.labels.push_back(class_label(task, classes[row][0]));
  return result;
}

PredictorResult classify(const at::Tensor& logits, const Task& task) {
  PredictorResult result;
  const bool is_one_target = task.kind == TaskKind::multiclass || task.outputs == 1;
  if (task.kind == TaskKind::multiclass) {
    result.probabilities = logits.softmax(1);
  } else {
    result.probabilities = is_one_target ? at::cat({logits.neg(), logits}, 1).sigmoid() : logits.sigmoid();
  }
  if (task.kind == TaskKind::multiclass && task.threshold == 0.5) {
    result.values = logits.argmax(1, /*keepdim=*/true);
  } else {
    std::vector<at::Tensor> scored{logits, logits};
    as_binary(task, /*at_threshold=*/true)(scored);
    result.values = scored[0].gt(0).eq(task.positive_class == 1).to(at::kLong).view({logits.size(0), -1});
  }
  const at::Tensor is_nan = result.probabilities.isnan();
  result.values.masked_fill_(is_one_target ? is_nan.any(1, /*keepdim=*/true) : is_nan, -1);
  return is_one_target ? with_labels(std::move(result), task) : result;
}

}  // namespace kindling::trainer::detail

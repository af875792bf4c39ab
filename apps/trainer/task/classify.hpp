#pragma once

#include <kindling/apps/trainer/predictor.hpp>

namespace kindling::trainer::detail {

/// The classes and the probabilities for float64 logits `[samples, outputs]` on the CPU, with the task's threshold.
PredictorResult classify(const at::Tensor& logits, const Task& task);
/// Adds the labels of the classes in the first column of `values`.
PredictorResult with_labels(PredictorResult result, const Task& task);

}  // namespace kindling::trainer::detail

#pragma once

#include <kindling/apps/trainer/prediction/trained_run.hpp>
#include <kindling/models/detail/onnx/export_function.hpp>

namespace kindling::trainer::detail {

/// What a run's ONNX file takes, and how that becomes a batch for the model.
struct OnnxInputs {
  std::vector<kindling::detail::onnx::Input> inputs;
  std::function<Batch(const std::vector<at::Tensor>&)> to_batch;
  std::map<std::string, std::string> metadata{};
  /// For text of any length: the limits to try, the highest first.
  std::vector<int64_t> longest{};
};

/// The result borrows the run.
OnnxInputs onnx_inputs(const TrainedRun& run);

}  // namespace kindling::trainer::detail

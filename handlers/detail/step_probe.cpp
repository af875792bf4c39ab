#include <kindling/handlers/detail/step_probe.hpp>

#include <string_view>

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>

namespace kindling::detail {

void StepProbe::op_started(const at::RecordFunction& op, int depth) {
  if (depth == 0) ++figures_.operators;
  if (std::string_view(op.name()) != "aten::embedding_dense_backward") return;
  const auto inputs = op.inputs();  // The gradient of the output, the indices, and the table's rows.
  if (inputs.size() < 3 || !inputs[0].isTensor() || !inputs[1].isTensor() || !inputs[2].isInt()) return;
  const at::Tensor& gradient = inputs[0].toTensor();
  if (gradient.dim() == 0) return;
  figures_.dense_gradients.push_back({inputs[2].toInt(), gradient.size(-1), inputs[1].toTensor().numel()});
}

}  // namespace kindling::detail

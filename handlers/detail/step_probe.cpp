#include <kindling/handlers/detail/step_probe.hpp>

#include <cmath>
#include <string_view>

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>

#include <kindling/engine/base/detail/names.hpp>

namespace kindling::detail {
namespace {

double flop_of(const at::RecordFunction& op) {
  const std::string_view name = op.name();
  const auto arguments = arguments_of(op);
  const auto count = [&](size_t index) { return static_cast<double>(arguments[index].toTensor().numel()); };
  const auto size = [&](size_t index, int64_t dim) {
    const at::Tensor& tensor = arguments[index].toTensor();
    return static_cast<double>(
        tensor.dim() > std::abs(dim) - (dim < 0 ? 1 : 0) && !tensor.is_nested() ? tensor.size(dim) : 0);
  };
  const auto wanted = [&](size_t index) { return arguments[index].toBoolList()[0] + arguments[index].toBoolList()[1]; };
  if (name == "aten::mm" || name == "aten::bmm" || name == "kindling::narrow_product")
    return 2 * count(0) * size(1, -1);
  if (name == "aten::addmm" || name == "aten::baddbmm") return 2 * count(1) * size(2, -1);
  if (name == "aten::convolution_backward" && !arguments[7].toBool())
    return 2 * count(0) * count(2) / size(2, 0) * wanted(10);
  if (name == "aten::convolution" && !arguments[6].toBool()) {
    double pixels = size(0, 0);
    for (int64_t dim = 2; dim < arguments[0].toTensor().dim(); ++dim) {
      const auto option = [&](size_t index) {
        const at::DimVector values = arguments[index].toDimVector();
        return values.empty() ? 1.0 : static_cast<double>(values[(dim - 2) % values.size()]);
      };
      pixels *= std::floor((size(0, dim) + 2 * option(4) - option(5) * (size(1, dim) - 1) - 1) / option(3)) + 1;
    }
    return 2 * pixels * count(1);
  }
  if (name == "kindling::attention") return 4 * count(0) * size(1, 2);
  if (name == "kindling::attention_backward") return 8 * count(0) * size(1, 2);
  return name == "kindling::linear_cross_entropy" ? 2 * count(0) * size(1, 0) * (1 + wanted(6)) : 0;
}

}  // namespace

StepProbe::StepProbe(ProfileFigures& figures) : OpWatcher(/*sees_custom_operators=*/true), figures_(figures) {
  figures.operators = 0;
  figures.dense_gradients.clear();
  figures.operator_times.clear();
}

void StepProbe::op_started(const at::RecordFunction& op, int depth) {
  if (depth == 0) ++figures_.operators;
  note_dense_gradient(op);
  const bool is_included = !open_.empty() && (open_.back().is_included || open_.back().flop > 0);
  open_.push_back({Clock::now(), flop_of(op), is_included});
}

void StepProbe::op_ended(const at::RecordFunction& op, int /*depth*/) {
  const OpenCall call = open_.back();
  open_.pop_back();
  if (call.is_included || !figures_.device.is_cpu()) return;
  const double seconds = std::chrono::duration<double>(Clock::now() - call.began).count();
  if (!open_.empty()) open_.back().inner_seconds += seconds;
  OperatorTime* known = find_named(figures_.operator_times, op.name());
  OperatorTime& time = known != nullptr ? *known : figures_.operator_times.emplace_back(OperatorTime{op.name()});
  ++time.calls;
  time.seconds += seconds - call.inner_seconds;
  time.flop += call.flop;
}

void StepProbe::note_dense_gradient(const at::RecordFunction& op) {
  if (std::string_view(op.name()) != "aten::embedding_dense_backward") return;
  const auto inputs = op.inputs();  // The gradient of the output, the indices, and the table's rows.
  if (inputs.size() < 3 || !inputs[0].isTensor() || !inputs[1].isTensor() || !inputs[2].isInt()) return;
  const at::Tensor& gradient = inputs[0].toTensor();
  if (gradient.dim() == 0) return;
  figures_.dense_gradients.push_back({inputs[2].toInt(), gradient.size(-1), inputs[1].toTensor().numel()});
}

}  // namespace kindling::detail

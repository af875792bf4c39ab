#include <algorithm>
#include <map>

#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

namespace kindling::detail {
namespace {

using simd::Operation;

// The blocks of a chain's operands stay in the first-level cache.
constexpr int64_t block_elements = 1024;

struct Rule {
  Operation operation;
  /// How many of the first arguments are operands.
  size_t operands;
  bool is_exact;
};

// By name without the overload. An operator in place has the rule of the one without its underscore.
const Rule* rule_for(const OperatorFacts& op) {
  static const std::map<std::string_view, Rule> rules{
      {"aten::add", {Operation::add, 2, true}},
      {"aten::sub", {Operation::subtract, 2, true}},
      {"aten::mul", {Operation::multiply, 2, true}},
      {"aten::div", {Operation::divide, 2, true}},
      {"aten::neg", {Operation::negate, 1, true}},
      {"aten::pow", {Operation::multiply, 1, true}},
      {"aten::clone", {Operation::copy, 1, true}},
      {"aten::copy", {Operation::copy, 0, true}},
      {"aten::fill", {Operation::copy, 0, true}},
      {"aten::zero", {Operation::copy, 0, true}},
      {"aten::zeros_like", {Operation::copy, 0, true}},
      {"aten::ones_like", {Operation::copy, 0, true}},
      {"aten::relu", {Operation::relu, 1, true}},
      {"aten::threshold_backward", {Operation::relu_backward, 2, true}},
      {"aten::tanh", {Operation::tanh, 1, false}},
      {"aten::tanh_backward", {Operation::tanh_backward, 2, false}},
      {"aten::sigmoid", {Operation::sigmoid, 1, false}},
      {"aten::sigmoid_backward", {Operation::sigmoid_backward, 2, false}},
      {"aten::gelu", {Operation::gelu, 1, false}},
      {"aten::gelu_backward", {Operation::gelu_backward, 2, false}},
      {"aten::silu", {Operation::silu, 1, false}},
      {"aten::silu_backward", {Operation::silu_backward, 2, false}},
  };
  const c10::FunctionSchema& schema = op.handle.schema();
  std::string_view name = schema.name();
  if (name.ends_with('_') != schema.is_mutable()) return nullptr;
  if (schema.is_mutable()) name.remove_suffix(1);
  const auto found = rules.find(name);
  return found != rules.end() ? &found->second : nullptr;
}

std::optional<double> real_number(const c10::IValue& value) {
  if (value.isDouble()) return value.toDouble();
  // A larger integer might be rounded twice on its way to float32.
  if (value.isInt() && std::abs(static_cast<double>(value.toInt())) < 0x1p53) return static_cast<double>(value.toInt());
  const bool is_wrapped = value.isTensor() && value.toTensor().unsafeGetTensorImpl()->is_wrapped_number();
  return is_wrapped ? real_number(value.toTensor().item()) : std::nullopt;
}

std::optional<ElementwiseCall::Operand> operand_of(const c10::IValue& value, const at::Tensor& result) {
  if (const auto number = real_number(value)) return {{.number = static_cast<float>(*number)}};
  if (!value.isTensor() || !is_plain_float(value.toTensor())) return std::nullopt;
  const at::Tensor& tensor = value.toTensor();
  bool is_array = tensor.sizes() == result.sizes();
  bool is_one_value = true;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.size(dim) == 1) continue;
    is_array = is_array && tensor.stride(dim) == result.stride(dim);
    is_one_value = is_one_value && tensor.stride(dim) == 0;
  }
  if (!is_array && (!is_one_value || tensor.is_alias_of(result))) return std::nullopt;
  return {{.tensor = tensor, .is_array = is_array}};
}

// Reads the arguments after the operands. Returns false if they ask for something that the operation does not do.
bool take_options(ElementwiseCall& elementwise, const KernelCall& call) {
  const std::string& name = call.op->handle.schema().name();
  const std::vector<c10::IValue>& arguments = call.arguments;
  if (name.starts_with("aten::copy") || name.starts_with("aten::fill")) {
    const auto source = operand_of(arguments[1], elementwise.result);
    elementwise.a = source.value_or(ElementwiseCall::Operand());
    return source.has_value();
  }
  if (name == "aten::ones_like") elementwise.a.number = 1;
  if (name.starts_with("aten::pow")) {
    elementwise.b = elementwise.a;
    return elementwise.a.tensor.defined() && arguments[1].isScalar() && real_number(arguments[1]) == 2;
  }
  switch (elementwise.operation) {
    case Operation::add:
    case Operation::subtract:
      elementwise.alpha = static_cast<float>(real_number(arguments[2]).value_or(0));
      elementwise.is_exact = elementwise.alpha == 1;  // Otherwise it depends on whether the product is rounded.
      return elementwise.alpha != 0;
    case Operation::divide:
      elementwise.is_exact = elementwise.b.is_array && elementwise.result.numel() > 1;
      return arguments.size() == 2;
    case Operation::relu_backward: return real_number(arguments[2]) == 0;
    case Operation::gelu:
    case Operation::gelu_backward: return arguments.back().toStringView() == "none";
    default: return true;
  }
}

simd::Operand at_block(const ElementwiseCall::Operand& operand, int64_t first) {
  if (!operand.tensor.defined()) return {&operand.number, false};
  return {floats_of(operand.tensor) + (operand.is_array ? first : 0), operand.is_array};
}

}  // namespace

std::optional<ElementwiseCall> ElementwiseCall::of(const KernelCall& call) {
  const Rule* rule = rule_for(*call.op);
  if (rule == nullptr) return std::nullopt;
  const at::Tensor& result = call.op->writes_arguments ? call.arguments[0].toTensor() : call.results[0];
  if (!is_plain_float(result) || !result.is_non_overlapping_and_dense() || result.numel() > max_own_elements)
    return std::nullopt;
  ElementwiseCall elementwise{.operation = rule->operation, .result = result, .is_exact = rule->is_exact};
  for (size_t index = 0; index < rule->operands; ++index) {
    const auto operand = operand_of(call.arguments[index], result);
    if (!operand) return std::nullopt;
    (index == 0 ? elementwise.a : elementwise.b) = *operand;
  }
  return take_options(elementwise, call) ? std::optional(elementwise) : std::nullopt;
}

std::function<void()> elementwise_chain(std::vector<ElementwiseCall> calls) {
  const int64_t elements = calls.front().result.numel();
  return [calls = std::move(calls), elements] {
    for (int64_t first = 0; first < elements; first += block_elements) {
      for (const ElementwiseCall& call : calls) {
        simd::apply(call.operation, at_block(call.a, first), at_block(call.b, first), call.alpha,
                    floats_of(call.result) + first, std::min(block_elements, elements - first));
      }
    }
  };
}

}  // namespace kindling::detail

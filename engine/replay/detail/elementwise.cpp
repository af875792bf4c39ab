#include <kindling/engine/replay/detail/elementwise.hpp>

#include <algorithm>
#include <map>

#include <kindling/engine/kernels/cpu/detail/workers.hpp>

namespace kindling::detail {
namespace {

using Kind = simd::Operation::Kind;

// On a larger tensor, LibTorch's threads gain more than its calls lose.
constexpr int64_t max_chained_elements = 32768;
// The blocks of a chain's operands stay in the first-level cache.
constexpr int64_t block_elements = 1024;

struct Rule {
  simd::Operation operation;
  /// How many of the first arguments are operands.
  size_t operands;
};

// By name without the overload. An operator in place has the rule of the one without its underscore.
const Rule* rule_for(const OperatorFacts& op) {
  static const std::map<std::string_view, Rule> rules{
      {"aten::add", {{Kind::add}, 2}},
      {"aten::sub", {{Kind::subtract}, 2}},
      {"aten::mul", {{Kind::multiply}, 2}},
      {"aten::div", {{Kind::divide}, 2}},
      {"aten::neg", {{Kind::negate}, 1}},
      {"aten::pow", {{Kind::multiply}, 1}},
      {"aten::clone", {{}, 1}},
      {"aten::copy", {{}, 0}},
      {"aten::fill", {{}, 0}},
      {"aten::zero", {{}, 0}},
      {"aten::zeros_like", {{}, 0}},
      {"aten::ones_like", {{}, 0}},
      {"aten::relu", {{Kind::curve, simd::Curve::relu}, 1}},
      {"aten::threshold_backward", {{Kind::curve_backward, simd::Curve::relu}, 2}},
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
  if (!value.isTensor() || !is_plain(value.toTensor(), at::kFloat)) return std::nullopt;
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
  // With another alpha, or one divisor for all, the bits depend on how LibTorch was compiled.
  switch (elementwise.operation.kind) {
    case Kind::add:
    case Kind::subtract: return real_number(arguments[2]) == 1;
    case Kind::divide: return arguments.size() == 2 && elementwise.b.is_array && elementwise.result.numel() > 1;
    case Kind::curve_backward: return real_number(arguments[2]) == 0;
    default: return true;
  }
}

simd::Operand at_block(const ElementwiseCall::Operand& operand, int64_t first) {
  if (!operand.tensor.defined()) return {{const_cast<float*>(&operand.number)}, false};
  return {values_of(operand.tensor) + (operand.is_array ? first : 0), operand.is_array};
}

}  // namespace

std::optional<ElementwiseCall> ElementwiseCall::of(const KernelCall& call) {
  const Rule* rule = rule_for(*call.op);
  if (rule == nullptr) return std::nullopt;
  const at::Tensor& result = call.op->writes_arguments ? call.arguments[0].toTensor() : call.results[0];
  if (!is_plain(result, at::kFloat) || !result.is_non_overlapping_and_dense() || result.numel() > max_chained_elements)
    return std::nullopt;
  ElementwiseCall elementwise{.operation = rule->operation, .result = result};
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
        simd::apply(call.operation, at_block(call.a, first), at_block(call.b, first), values_of(call.result) + first,
                    std::min(block_elements, elements - first));
      }
    }
  };
}

}  // namespace kindling::detail

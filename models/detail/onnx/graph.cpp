#include <kindling/models/detail/onnx/graph.hpp>

#include <algorithm>
#include <ranges>
#include <set>
#include <string_view>

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/tensor.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>

namespace kindling::detail::onnx {
namespace {

constexpr const char* unsupported_type = "";

at::ScalarType result_dtype(const std::string& type, at::ScalarType operands) {
  if (type == "Equal" || type.starts_with("Less") || type.starts_with("Greater")) return at::kBool;
  return type.starts_with("Arg") || type == "Shape" ? at::kLong : operands;
}

// A dtype that ONNX Runtime has the operator for.
at::ScalarType runnable_dtype(const std::string& type, at::ScalarType dtype) {
  static const std::set<std::string_view> as_they_are{"And",       "Concat",    "Gather",  "GatherElements", "GatherND",
                                                      "Not",       "Or",        "Reshape", "Slice",          "Squeeze",
                                                      "Transpose", "Unsqueeze", "Xor"};
  static const std::set<std::string_view> for_float32_only{
      "AveragePool",           "Conv", "ConvTranspose", "Erf",  "GRU",   "HardSigmoid", "HardSwish",
      "InstanceNormalization", "LSTM", "LeakyRelu",     "Mish", "PRelu", "Resize",      "Softplus"};
  if (as_they_are.contains(type)) return dtype;
  if (at::isFloatingType(dtype)) return for_float32_only.contains(type) ? at::kFloat : widened(dtype);
  return at::promoteTypes(dtype, at::kInt);
}

std::string new_name(Graph& graph) { return "kindling/" + std::to_string(graph.names_given++); }

}  // namespace

Value Value::op(const std::string& type, const std::vector<Operand>& more, Attributes attributes) const {
  if (const at::ScalarType runnable = runnable_dtype(type, dtype); runnable != dtype) {
    std::vector<Operand> operands = more;
    for (Operand& operand : operands) {
      if (auto* value = std::get_if<Value>(&operand); value != nullptr && value->dtype == dtype)
        *value = value->to(runnable);
    }
    return to(runnable).op(type, operands, std::move(attributes)).to(result_dtype(type, dtype));
  }
  std::vector<std::string> inputs{name};
  for (const Operand& operand : more) {
    std::string& input = inputs.emplace_back();
    if (const auto* number = std::get_if<double>(&operand)) input = like(*number).name;
    if (const auto* integers = std::get_if<Integers>(&operand)) input = graph->integers(*integers).name;
    if (const auto* value = std::get_if<Value>(&operand)) input = value->name;
  }
  return graph->add(type, std::move(inputs), result_dtype(type, dtype), std::move(attributes));
}

Value Value::to(at::ScalarType wanted) const {
  if (wanted == dtype) return *this;
  // Weights of 16 bits keep their size in the file.
  if (const auto known = graph->constants.find(name); known != graph->constants.end() && widened(dtype) == dtype)
    return graph->constant(known->second.to(wanted));
  return graph->add("Cast", {name}, wanted, {{"to", int64_t{element_type(wanted)}}});
}

Value Value::reshape(at::IntArrayRef shape) const { return op("Reshape", {shape.vec()}); }

Value Value::like(const at::Scalar& number) const { return graph->constant(at::scalar_tensor(number, dtype)); }

Value Value::where(const Value& condition, const Value& other) const {
  if (const at::ScalarType runnable = runnable_dtype("Where", dtype); runnable != dtype)
    return to(runnable).where(condition, other.to(runnable)).to(dtype);
  return graph->add("Where", {condition.name, name, other.name}, dtype);
}

Value Value::operator+(const Operand& other) const { return op("Add", {other}); }
Value Value::operator-(const Operand& other) const { return op("Sub", {other}); }
Value Value::operator*(const Operand& other) const { return op("Mul", {other}); }
Value Value::operator/(const Operand& other) const { return op("Div", {other}); }

Value Graph::constant(at::Tensor tensor) {
  Value value{this, new_name(*this), tensor.scalar_type()};
  constants.emplace(value.name, std::move(tensor));
  return value;
}

Value Graph::integers(at::IntArrayRef values) { return constant(at::tensor(values, at::kLong)); }

Value Graph::add(std::string type, std::vector<std::string> inputs, at::ScalarType dtype, Attributes attributes) {
  nodes.push_back({std::move(type), std::move(inputs), new_name(*this), std::move(attributes)});
  return {this, nodes.back().output, dtype};
}

Value Graph::unsupported(const std::string& reason, std::vector<std::string> inputs, at::ScalarType dtype) {
  return add(unsupported_type, std::move(inputs), dtype, {{"reason", reason}});
}

void Graph::keep_only(const std::vector<std::string>& outputs) {
  std::set<std::string> needed(outputs.begin(), outputs.end());
  for (const Node& node : nodes | std::views::reverse) {
    if (needed.contains(node.output)) needed.insert(node.inputs.begin(), node.inputs.end());
  }
  std::erase_if(nodes, [&](const Node& node) { return !needed.contains(node.output); });
  std::erase_if(constants, [&](const auto& constant) { return !needed.contains(constant.first); });
  std::set<std::string> reasons;
  for (const Node& node : nodes) {
    if (node.type == unsupported_type) reasons.insert(std::get<std::string>(node.attributes.at("reason")));
  }
  if (!reasons.empty())
    throw InputError("the export to ONNX does not support ", join({reasons.begin(), reasons.end()}));
}

bool Graph::reads(const std::string& name) const {
  return std::ranges::any_of(nodes, [&](const Node& node) { return std::ranges::count(node.inputs, name) > 0; });
}

Value concatenated(const std::vector<Value>& parts, int64_t dimension) {
  return parts.front().op("Concat", {parts.begin() + 1, parts.end()}, {{"axis", dimension}});
}

at::ScalarType widened(at::ScalarType dtype) {
  return dtype == at::kHalf || dtype == at::kBFloat16 ? at::kFloat : dtype;
}

int element_type(at::ScalarType dtype) {
  static const std::map<at::ScalarType, int> types{
      {at::kFloat, 1}, {at::kByte, 2}, {at::kChar, 3},  {at::kShort, 5},   {at::kInt, 6},
      {at::kLong, 7},  {at::kBool, 9}, {at::kHalf, 10}, {at::kDouble, 11}, {at::kBFloat16, 16}};
  if (!types.contains(dtype)) throw InputError("the export to ONNX does not support the dtype ", dtype);
  return types.at(dtype);
}

}  // namespace kindling::detail::onnx

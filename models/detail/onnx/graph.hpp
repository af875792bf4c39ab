#pragma once

#include <optional>

#include <ATen/core/Tensor.h>

#include <kindling/models/detail/onnx/file.hpp>

namespace kindling::detail::onnx {

struct Graph;
struct Value;

/// A further input of a node. A number takes the dtype of the node's first input, and nothing is left out.
using Operand = std::variant<std::nullopt_t, double, Integers, Value>;

/// A tensor in a graph. Its methods add nodes.
struct Value {
  /// A node that has this as its first input. If ONNX Runtime lacks the operator for this dtype, casts go around it.
  [[nodiscard]] Value op(const std::string& type, const std::vector<Operand>& more = {},
                         Attributes attributes = {}) const;
  [[nodiscard]] Value to(at::ScalarType wanted) const;
  [[nodiscard]] Value reshape(at::IntArrayRef shape) const;
  /// A constant of the same dtype.
  [[nodiscard]] Value like(const at::Scalar& number) const;
  /// This where the condition holds, and `other` elsewhere.
  [[nodiscard]] Value where(const Value& condition, const Value& other) const;

  Value operator+(const Operand& other) const;
  Value operator-(const Operand& other) const;
  Value operator*(const Operand& other) const;
  Value operator/(const Operand& other) const;

  Graph* graph;
  std::string name;
  at::ScalarType dtype;
};

struct Graph {
  /// The tensor must not change afterwards.
  Value constant(at::Tensor tensor);
  Value integers(at::IntArrayRef values);
  Value add(std::string type, std::vector<std::string> inputs, at::ScalarType dtype, Attributes attributes = {});
  /// Stands for what ONNX cannot compute. That is an error only if an output depends on it.
  Value unsupported(const std::string& reason, std::vector<std::string> inputs, at::ScalarType dtype);

  /// Drops all that these names do not depend on, and throws if anything unsupported is left.
  void keep_only(const std::vector<std::string>& outputs);
  [[nodiscard]] bool reads(const std::string& name) const;

  std::vector<Node> nodes{};
  std::map<std::string, at::Tensor> constants{};
  int64_t names_given = 0;
};

Value concatenated(const std::vector<Value>& parts, int64_t dimension);

/// float32 for the floats of 16 bits, in which neither LibTorch nor ONNX Runtime computes on a CPU.
at::ScalarType widened(at::ScalarType dtype);

/// ONNX's number for it. Throws if it has none.
int element_type(at::ScalarType dtype);

}  // namespace kindling::detail::onnx

#pragma once

#include <functional>
#include <map>
#include <string>

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/models/detail/onnx/graph.hpp>

namespace kindling::detail::onnx {

/// A call of one of LibTorch's operators, and one of its results. Arguments go by the names in the operator's schema.
struct Call {
  /// None if the operator has no such argument.
  [[nodiscard]] c10::IValue operator[](std::string_view name) const;
  /// Whether the argument is there, and is neither None nor an undefined tensor.
  [[nodiscard]] bool has(std::string_view name) const;
  [[nodiscard]] double number(std::string_view name, double fallback) const;
  [[nodiscard]] bool flag(std::string_view name) const { return has(name) && (*this)[name].toBool(); }
  /// The first argument, and its argument "dim" counted from the front.
  [[nodiscard]] const at::Tensor& self() const { return arguments.front().toTensor(); }
  [[nodiscard]] int64_t dim() const { return c10::maybe_wrap_dim((*this)["dim"].toInt(), self().dim()); }

  /// A tensor or a number, in the result's dtype or in the given one.
  [[nodiscard]] Value in(std::string_view name) const { return in(name, result().scalar_type()); }
  [[nodiscard]] Value in(std::string_view name, at::ScalarType dtype) const;
  /// The first argument, in the result's dtype.
  [[nodiscard]] Value input() const { return value_of(self()).to(result().scalar_type()); }
  [[nodiscard]] const at::Tensor& result() const { return results[index]; }

  const c10::FunctionSchema& schema;
  const std::vector<c10::IValue>& arguments;
  const std::vector<at::Tensor>& results;
  size_t index;
  Graph& graph;
  std::function<Value(const at::Tensor&)> value_of;
};

/// Thrown by a translation that cannot do this use of its operator. The message follows the operator's name.
class Unsupported : public Error {
 public:
  using Error::Error;
};

struct Translation {
  std::function<Value(const Call&)> translate;
  /// If false, only the first result can be had.
  bool gives_all_results = false;
};

/// By the operator's name, without "aten::", its overload, or the underscore of an in-place variant.
using Translations = std::map<std::string, Translation, std::less<>>;

void add_arithmetic(Translations& all);
void add_layers(Translations& all);
void add_rearrangements(Translations& all);
void add_recurrent_layers(Translations& all);

/// Null if there is none.
const Translation* find_translation(std::string_view name);

}  // namespace kindling::detail::onnx

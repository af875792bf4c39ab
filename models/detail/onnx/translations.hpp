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
  /// An argument in which one number may stand for all the spatial dimensions.
  [[nodiscard]] Integers per_dimension(std::string_view name, int64_t dimensions) const;
  /// The first argument, and its argument "dim" counted from the front.
  [[nodiscard]] const at::Tensor& self() const { return arguments.front().toTensor(); }
  [[nodiscard]] int64_t dim() const { return c10::maybe_wrap_dim((*this)["dim"].toInt(), self().dim()); }

  /// The dtype to compute in: the result's, widened. As in LibTorch, only the result is rounded to 16 bits.
  [[nodiscard]] at::ScalarType dtype() const { return widened(result().scalar_type()); }
  /// A tensor or a number, in that dtype or in the given one.
  [[nodiscard]] Value in(std::string_view name) const { return in(name, dtype()); }
  [[nodiscard]] Value in(std::string_view name, at::ScalarType wanted) const;
  /// The first argument, in that dtype.
  [[nodiscard]] Value input() const { return value_of(self()).to(dtype()); }
  /// What the operator makes of another first argument. It tells which cells LibTorch reads, and how it weighs them.
  [[nodiscard]] at::Tensor applied_to(const at::Tensor& probe) const;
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

/// For an operator whose result only repeats cells of its input, in the dimensions from `first` on.
Value picked_cells(const Call& call, int64_t first);

void add_arithmetic(Translations& all);
void add_layers(Translations& all);
void add_pooling_and_resizing(Translations& all);
void add_rearrangements(Translations& all);
void add_recurrent_layers(Translations& all);

const Translations& all_translations();
/// Null if there is none.
const Translation* find_translation(std::string_view name);

}  // namespace kindling::detail::onnx

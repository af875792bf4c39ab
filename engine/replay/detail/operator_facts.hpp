#pragma once

#include <optional>
#include <string>

#include <ATen/core/dispatch/Dispatcher.h>

#include <kindling/engine/device/detail/op_values.hpp>

namespace kindling::detail {

/// What a replay needs to know about one overload of an operator.
struct OperatorFacts {
  enum class Kind {
    /// It only calls other operators, and autograd sees those.
    composite,
    /// It gives another view of a tensor, or tells something about its shape.
    view,
    /// It returns uninitialized memory.
    allocation,
    kernel,
  };

  c10::OperatorHandle handle;
  /// With the overload, as in "aten::add.Tensor".
  std::string name;
  Kind kind = Kind::kernel;
  bool writes_arguments = false;
  bool is_random = false;
  /// An overload that takes the same arguments and then the results, and fills those without a temporary.
  std::optional<c10::OperatorHandle> out_overload{};

  /// The facts live as long as the program.
  [[nodiscard]] static const OperatorFacts& of(const c10::OperatorName& name);

  /// Why a call with these arguments cannot be replayed, as the end of a sentence that begins with the operator.
  [[nodiscard]] std::optional<std::string> obstacle(c10::ArrayRef<c10::IValue> arguments) const;
};

}  // namespace kindling::detail

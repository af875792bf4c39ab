#pragma once

#include <c10/util/FunctionRef.h>

#include <kindling/engine/kernels/cpu/detail/table.hpp>

namespace kindling::detail::kernels {

/// How a function of our own operators is differentiated. `kept` is what its forward pass gave besides the output.
struct Derivative {
  /// Gives the gradient of each input. That of an undefined input is undefined, and so may be one that nobody needs.
  std::function<Tensors(const Tensor& gradient, const Tensors& inputs, const Tensors& kept)> backward;
  /// The same function in operators that autograd knows, from which it takes second derivatives. It is
  /// empty if `backward` can be differentiated itself.
  std::function<Tensor(const Tensors& inputs, const Tensors& kept)> plainly{};
  /// If not, it is not kept alive, may be changed in place, and comes back undefined.
  bool needs_first_input = true;
};

/// Runs `forward`, which gives the output and then the tensors to keep, and tells autograd. There are at most four
/// inputs, of which some may be undefined.
Tensor with_derivative(Tensors inputs, c10::function_ref<Tensors()> forward, Derivative derivative);

/// The type in which autocast has products computed on that device, if it is on.
[[nodiscard]] std::optional<at::ScalarType> autocast_type(at::DeviceType device = at::kCPU);

}  // namespace kindling::detail::kernels

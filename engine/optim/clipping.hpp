#pragma once

#include <ATen/core/Tensor.h>

namespace kindling {

/// The 2-norm of all the tensors together, as a 0-dim tensor on the device of the first.
[[nodiscard]] at::Tensor total_norm(at::TensorList tensors);

/// Scales the gradients down to a total norm of at most `most`, and returns the norm that they had. Unlike LibTorch's
/// `clip_grad_norm_`, it does not wait for the device.
at::Tensor clip_norm(at::TensorList gradients, double most);

/// Clamps each element of the gradients to [-most, most].
void clip_value(at::TensorList gradients, double most);

namespace detail {
/// Multiplies each in place by a 0-dim tensor.
void scale_all(at::TensorList gradients, const at::Tensor& factor);
}  // namespace detail

}  // namespace kindling

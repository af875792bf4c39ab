#pragma once

#include <tuple>

#include <ATen/core/Tensor.h>

// The fused block of BatchNorm in training mode, ReLU and max-pooling, on channels-last float32 tensors on the CPU.
// Their sums do not depend on the number of threads.
namespace kindling::detail {

/// False in a build without Highway. The two functions below must then not be called.
[[nodiscard]] bool has_norm_block_kernels();

/// Returns the output, and two tensors for the backward pass. It also updates the running statistics.
std::tuple<at::Tensor, at::Tensor, at::Tensor> norm_block_forward(const at::Tensor& input, const at::Tensor& weight,
                                                                  const at::Tensor& bias,
                                                                  const at::Tensor& running_mean,
                                                                  const at::Tensor& running_var, double momentum,
                                                                  double eps, int64_t window);

/// Returns the gradients of the input, the weight and the bias.
std::tuple<at::Tensor, at::Tensor, at::Tensor> norm_block_backward(const at::Tensor& gradient, const at::Tensor& input,
                                                                   const at::Tensor& picked,
                                                                   const at::Tensor& statistics, int64_t window);

}  // namespace kindling::detail

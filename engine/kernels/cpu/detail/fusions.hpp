#pragma once

#include <optional>
#include <string_view>

#include <ATen/core/Tensor.h>

namespace torch {
class Library;
}

// Operators that stand for several of LibTorch's, and are defined by those. Models and passes call them, and the table
// of kernels takes over the calls that it can do in fewer passes over memory.
namespace kindling::detail::kernels {

inline constexpr const char* fused_namespace = "kindling_fused";

void define_fusions(torch::Library& library);

/// The operator `batch_norm_block`: BatchNorm, a sum with a residual, an activation and max-pooling.
struct BatchNormBlock {
  at::Tensor input;
  // All of these tensors are optional.
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
  bool training;
  double momentum;
  double eps;
  at::Tensor residual{};
  /// "identity", "relu", "relu6", "hardswish" or "silu".
  std::string activation = "identity";
  /// As in `max_pool2d`. An empty `kernel_size` is for no pooling.
  std::vector<int64_t> kernel_size{};
  std::vector<int64_t> stride{};
  std::vector<int64_t> padding{0};

  /// From the arguments of the operator, or of `aten::batch_norm`.
  [[nodiscard]] static BatchNormBlock of(c10::ArrayRef<c10::IValue> arguments);
  [[nodiscard]] std::vector<c10::IValue> arguments() const;

  [[nodiscard]] at::Tensor operator()() const;
  /// With LibTorch's operators.
  [[nodiscard]] at::Tensor plainly() const;
};

/// The operator `linear_cross_entropy`, with LibTorch's operators: the mean cross-entropy of a linear layer's rows.
at::Tensor linear_cross_entropy(const at::Tensor& input, const at::Tensor& weight,
                                const std::optional<at::Tensor>& bias, const at::Tensor& target, int64_t ignore_index);

}  // namespace kindling::detail::kernels

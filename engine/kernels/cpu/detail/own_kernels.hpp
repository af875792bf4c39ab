#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <kindling/engine/kernels/cpu/detail/kernel_watcher.hpp>
#include <kindling/engine/kernels/cpu/detail/simd.hpp>

// Kindling's own kernels for the small float32 tensors on which LibTorch's cost more to call than to run. Whether one
// takes a call follows from the call's shapes and strides, and never from its values or addresses.
namespace kindling::detail {

/// On a larger tensor, LibTorch's threads gain more than its calls lose.
inline constexpr int64_t max_own_elements = 32768;

/// A call that works on each element by itself, on tensors that are all laid out alike.
struct ElementwiseCall {
  /// An array, a tensor with one value, or else `number`.
  struct Operand {
    at::Tensor tensor{};
    bool is_array = false;
    float number = 0;
  };

  simd::Operation operation;
  at::Tensor result;
  Operand a{};
  Operand b{};
  float alpha = 1;
  /// Whether it gives LibTorch's bits.
  bool is_exact = true;

  [[nodiscard]] static std::optional<ElementwiseCall> of(const KernelCall& call);
};

/// Runs calls with equally many elements in one pass: all of them on a block of elements, and then on the next block.
[[nodiscard]] std::function<void()> elementwise_chain(std::vector<ElementwiseCall> calls);

/// Inexact kernels for a small matrix product or a sum of rows, and for a small LayerNorm or its backward pass. They
/// are empty for any other call.
[[nodiscard]] std::function<void()> product_kernel(const KernelCall& call);
[[nodiscard]] std::function<void()> layer_norm_kernel(const KernelCall& call);

/// Whichever of those takes the call.
[[nodiscard]] inline std::function<void()> inexact_kernel(const KernelCall& call) {
  std::function<void()> product = product_kernel(call);
  return product ? product : layer_norm_kernel(call);
}

/// Whether this is a float32 tensor whose values are in its memory as they are.
[[nodiscard]] inline bool is_plain_float(const at::Tensor& tensor) {
  return tensor.defined() && tensor.scalar_type() == at::kFloat && tensor.is_cpu() && tensor.layout() == at::kStrided &&
         !tensor.is_nested() && !tensor._is_zerotensor() && !tensor.is_neg() && tensor.numel() > 0;
}

/// The address of such a tensor's first value, without the checks of `data_ptr`.
[[nodiscard]] inline float* floats_of(const at::Tensor& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  return static_cast<float*>(impl.unsafe_storage().mutable_data()) + impl.storage_offset();
}

}  // namespace kindling::detail

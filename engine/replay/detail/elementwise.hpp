#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <kindling/engine/kernels/simd/detail/functions.hpp>
#include <kindling/engine/replay/detail/kernel_watcher.hpp>

namespace kindling::detail {

/// A call that works on each element by itself, on small float32 tensors that are all laid out alike. On those,
/// LibTorch's kernels cost more to call than to run. Ours give the same bits.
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

  /// It goes by the call's shapes and strides, and never by its values or addresses.
  [[nodiscard]] static std::optional<ElementwiseCall> of(const KernelCall& call);
};

/// Runs calls with equally many elements in one pass: all of them on a block of elements, and then on the next block.
[[nodiscard]] std::function<void()> elementwise_chain(std::vector<ElementwiseCall> calls);

}  // namespace kindling::detail

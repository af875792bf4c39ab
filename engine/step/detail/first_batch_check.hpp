#pragma once

#include <functional>
#include <string>

#include <kindling/engine/fused/cuda/detail/device_step.hpp>

namespace kindling::detail {

struct BatchCheck {
  /// Whether the fused step takes such a batch at all.
  bool is_taken = false;
  /// How its result differs from autograd's. It is empty if the two agree.
  std::string mismatch{};
};

/// Takes the batch through the fused step's kernels and through `forward` and autograd, and compares the two. It waits
/// for the device, and changes neither weights, gradients, the optimizer nor the generators.
BatchCheck check_against_autograd(cuda::DeviceStep& step, const std::function<Output(const Batch&)>& forward,
                                  const Batch& batch);

}  // namespace kindling::detail

#pragma once

#include <ATen/core/Tensor.h>

namespace torch::nn {
class BatchNorm2dImpl;
}

namespace kindling::detail {

/// BatchNorm, ReLU, and with a `window` of 2 also max-pooling. In training on the CPU in float32, a fused kernel does
/// them together, on the channels-last layout.
[[nodiscard]] at::Tensor norm_relu_pool(torch::nn::BatchNorm2dImpl& norm, const at::Tensor& input, int64_t window);

}  // namespace kindling::detail

#pragma once

#include <cstdint>

#include <kindling/engine/base/model.hpp>

namespace kindling {

/// A ResNet's first layers.
enum class ResNetStem {
  /// A 7x7 convolution and max-pooling, each of stride 2, as in published ImageNet weights.
  standard,
  /// A 3x3 convolution of stride 1 and no pooling, for images of up to about 64 pixels.
  small,
};

struct ResNetOptions {
  /// 18, 34 or 50.
  int64_t depth = 18;
  int64_t input_channels = 3;
  int64_t outputs = 1000;
  ResNetStem stem = ResNetStem::standard;
};

/// A residual network over "input" `[N, C, H, W]` of any height and width, in channels-last layout. Its tensors are
/// named and initialized as torchvision's.
[[nodiscard]] Model resnet(const ResNetOptions& options = {});

}  // namespace kindling

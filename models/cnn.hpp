#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <kindling/engine/base/model.hpp>

namespace kindling {

struct CnnOptions {
  /// Channels, height and width of an image.
  std::array<int64_t, 3> image;
  /// The output channels of each block: a 3x3 convolution that keeps the size, BatchNorm, ReLU and 2x2 max-pooling.
  std::vector<int64_t> channels{32, 64};
  /// The widths of the dense layers that follow, each with ReLU and dropout.
  std::vector<int64_t> hidden{128};
  int64_t outputs;
  double dropout = 0.25;
};

/// A small convolutional network over "input" `[N, C, H, W]`, in channels-last layout. Its tensors are named as in
/// Python's `nn.Sequential(Conv2d, BatchNorm2d, ReLU, MaxPool2d, ..., Flatten, Linear, ReLU, Dropout, ..., Linear)`;
/// dropout takes an index only when it is above zero.
[[nodiscard]] Model cnn(const CnnOptions& options);

}  // namespace kindling

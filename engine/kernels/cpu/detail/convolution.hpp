#pragma once

#include <kindling/engine/kernels/cpu/detail/images.hpp>

namespace kindling::detail::kernels {

/// A way to convolve. Images are channels-last. Weights and their gradients are contiguous or channels-last.
struct ConvolutionMethod {
  using Tensor = const at::Tensor&;

  /// `bias` is float32, and optional.
  void (*forward)(const Slides& slides, Tensor input, Tensor weight, Tensor bias, Tensor output);
  void (*input_gradient)(const Slides& slides, Tensor gradient, Tensor weight, Tensor result);
  void (*weight_gradient)(const Slides& slides, Tensor gradient, Tensor input, Tensor result);
};

/// As one product of the weights with the patches that the window covers, which are gathered a block at a time.
extern const ConvolutionMethod by_patches;
/// For one input and one output in each group.
extern const ConvolutionMethod depthwise;
/// For float32, with 3 x 3 taps and a stride and a dilation of 1. It takes up to four times fewer multiplications.
extern const ConvolutionMethod winograd;

}  // namespace kindling::detail::kernels

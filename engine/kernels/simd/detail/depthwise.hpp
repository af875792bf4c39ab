#pragma once

#include <span>

#include <kindling/engine/kernels/simd/detail/values.hpp>

namespace kindling::detail::simd {

/// Short rows of pixels that slide along longer ones, in each channel apart. That gives a row of a depthwise
/// convolution, or of either of its gradients. Distances are in values, and each pixel is padded to whole vectors.
struct Sliding {
  struct Rows {
    const float* kernel;
    const float* line;
  };

  /// Result i is the sum of `kernel[j * kernel_step] * line[j * line_step + i * shift]`, over these rows and each j.
  std::span<const Rows> rows{};
  int64_t steps;
  int64_t kernel_step;
  int64_t line_step;
  int64_t results;
  int64_t shift;
  int64_t channels;
  const float* bias = nullptr;
  bool accumulate = false;
  /// Memory that is needed next, and is asked for along the way.
  std::span<const char> ahead{};
};

/// The pixels of `result` are not padded.
void slide(const Sliding& sliding, Values result);

}  // namespace kindling::detail::simd

#pragma once

#include <kindling/engine/kernels/simd/detail/values.hpp>

namespace kindling::detail::simd {

/// Some rows of attention's scores.
struct Scores {
  float* values;
  int64_t rows;
  int64_t columns;
  int64_t stride;
  float scale;
};

/// Which scores count. Its arrays are optional, and their rows are `stride` apart.
struct Mask {
  const bool* allowed = nullptr;
  Values added{};
  int64_t stride = 0;
  /// The columns that the first row may see. Each later row sees one more.
  int64_t visible = 0;
};

/// Scales and masks the scores, and turns them into their softmax. A row with no score that counts gets zeros.
void softmax(const Scores& scores, const Mask& mask);
/// Turns the gradient of such weights into that of the scores.
void softmax_backward(const Scores& gradient, const float* weights);

/// With fewer, a row fills too few vectors for the following to gain anything.
inline constexpr int64_t fewest_classes = 64;

void log_softmax(const float* row, float* output, int64_t count);
void log_softmax_backward(const float* gradient, const float* output, float* result, int64_t count);
[[nodiscard]] float cross_entropy(Values row, int64_t count, int64_t label);
/// The same, and it puts the gradient in the place of the logits.
[[nodiscard]] float cross_entropy_in_place(Values row, int64_t count, int64_t label);

}  // namespace kindling::detail::simd

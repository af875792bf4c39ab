#pragma once

#include <kindling/engine/kernels/simd/detail/values.hpp>

namespace kindling::detail::simd {

/// C = A B, for A of m by k and B of k by n. The rows of B are read up to a multiple of `lanes`.
struct Product {
  const float* a;
  int64_t a_row_stride;
  int64_t a_column_stride;
  const float* b;
  int64_t b_row_stride;
  float* c;
  int64_t c_row_stride;
  int64_t m;
  int64_t n;
  int64_t k;
  /// Adds to C.
  bool accumulate = false;
  /// One value per row of C, to start from.
  const float* bias = nullptr;
  /// Or one per column.
  const float* column_bias = nullptr;
  bool relu = false;
  /// Laid out as C. The result is zeroed where `passed` is not above 0, or else multiplied by `slope`.
  const float* passed = nullptr;
  const float* slope = nullptr;
  /// Whether each of the 32-bit words of A and B is a pair of bfloat16 values that follow each other along k.
  bool is_paired = false;
};

void multiply(const Product& product);

/// The columns of B that `multiply` takes at once. Fewer, or a number that is no multiple, waste some of the registers.
[[nodiscard]] int64_t panel_width();
/// Whether a product may be paired.
[[nodiscard]] bool multiplies_pairs();
/// Whether the processor has AMX, with which LibTorch multiplies bfloat16 matrices faster than vectors can.
[[nodiscard]] bool has_matrix_unit();

}  // namespace kindling::detail::simd

#pragma once

#include <kindling/engine/kernels/simd/detail/values.hpp>

namespace kindling::detail::simd {

/// Turns `depth` columns of a matrix's rows into the 32-bit words that `multiply` takes.
struct Packing {
  Matrix from;
  int64_t rows;
  int64_t depth;
  bool is_paired;

  [[nodiscard]] int64_t words() const { return is_paired ? pieces_of(depth, 2) : depth; }
};

/// For a product's A: each row's words follow each other. `stride` is a multiple of `lanes`.
void pack_rows(const Packing& packing, float* to, int64_t stride);
/// For a product's B, from its transpose: each `panel` rows become a matrix of `words()` by `panel`.
void pack_panels(const Packing& packing, float* to, int64_t panel);

/// Writes the transpose of a contiguous matrix's first `rows` rows. `to_stride` is the length of a row of `to`.
void copy_transposed(Values from, Values to, int64_t to_stride, int64_t rows, int64_t columns);

}  // namespace kindling::detail::simd

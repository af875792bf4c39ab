// The innermost loops of all matrix products.
#include <kindling/engine/kernels/simd/detail/matrix.hpp>

#include <algorithm>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/engine/kernels/simd/detail/matrix.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <kindling/engine/kernels/simd/detail/vectors-inl.hpp>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {
namespace {

// A block of C stays in registers, beside one row of B and one value of A.
constexpr int registers = HWY_TARGET <= HWY_AVX3 || !HWY_ARCH_X86 ? 32 : 16;
constexpr int most_vectors = registers == 32 ? 4 : 3;
constexpr int64_t slice_depth = 32;
constexpr int block_rows(int vectors) { return std::min(8, (registers - vectors - 1) / vectors / 2 * 2); }

// Memory to ask for while a block is worked on, at one address for each of its k steps.
struct Ahead {
  const float* at;
  int64_t stride;
};

// One side of a product is used over and over, and stays in the cache. The other passes through once, from far away if
// the model is large: B's next panel, or else A's next slice or rows. Asking for what lies past its end does no harm.
HWY_INLINE Ahead ahead_of(const Product& p, int64_t row, int rows, int64_t next_column) {
  if (next_column < p.n) return {p.b + next_column + row / rows % most_vectors * width, p.b_row_stride};
  if (p.a_row_stride == 1) return {p.a + (p.a_column_stride + row) * p.k, rows};
  return {p.a + (row + rows) * p.a_row_stride, rows};
}

template <bool Paired>
HWY_INLINE Vector add_products(Vector a, Vector b, Vector sum) {
  if constexpr (Paired) {
    const hn::Repartition<Narrow, Floats> pairs;
    Vector unused = hn::Zero(d);  // It is for instruction sets that do not multiply pairs.
    return hn::ReorderWidenMulAccumulate(d, hn::BitCast(pairs, a), hn::BitCast(pairs, b), sum, unused);
  } else {
    return hn::MulAdd(a, b, sum);
  }
}

// If it is ragged, only `columns` of the last vector belong to C.
template <int Rows, int Vectors, bool Ragged, bool Paired>
HWY_INLINE void multiply_block(const Product& p, int64_t row, int64_t column, int64_t columns) {
  std::array<std::array<Vector, Vectors>, Rows> sums;
  float* const c = p.c + row * p.c_row_stride + column;
  const int64_t c_stride = p.c_row_stride;
  const auto each = [&](const auto& work) KINDLING_INLINED {
    int64_t start = 0;
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r, start += c_stride) {
      asm("" : "+r"(start));  // Or else GCC works out every address beforehand, and spills them.
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[r][v] = work(sums[r][v], r, start + v * width, Ragged && v == Vectors - 1);
    }
  };
  if (const float* bias = p.column_bias) {
    each([&](Vector, int r, int64_t at, bool) HWY_ATTR { return hn::LoadU(d, bias + column + at - r * c_stride); });
  } else {
    each([&](Vector, int r, int64_t, bool) HWY_ATTR { return hn::Set(d, p.bias != nullptr ? p.bias[row + r] : 0); });
  }
  if (p.k > 2 * slice_depth) {
    each([&](Vector sum, int, int64_t at, bool) HWY_ATTR {
      ask_for(c + at);
      return sum;
    });
  }

  const float* a = p.a + row * p.a_row_stride;
  const float* b = p.b + column;
  const int64_t a_row_stride = p.a_row_stride;
  Ahead ahead = ahead_of(p, row, Rows, column + Vectors * width);
  for (int64_t left = p.k; left > 0; --left, a += p.a_column_stride, b += p.b_row_stride, ahead.at += ahead.stride) {
    ask_for(ahead.at);
    std::array<Vector, Vectors> from_b;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) from_b[v] = hn::LoadU(d, b + v * width);
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const Vector from_a = hn::Set(d, a[r * a_row_stride]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[r][v] = add_products<Paired>(from_a, from_b[v], sums[r][v]);
    }
  }

  const int64_t offset = c - p.c;
  const Vector zero = hn::Zero(d);
  if (p.accumulate) {
    each([&](Vector sum, int, int64_t at, bool last)
             HWY_ATTR { return hn::Add(sum, last ? hn::LoadN(d, c + at, columns) : hn::LoadU(d, c + at)); });
  }
  if (p.relu) {  // Not Max, which would swallow a NaN.
    each([&](Vector sum, int, int64_t, bool) HWY_ATTR { return hn::IfThenZeroElse(hn::Lt(sum, zero), sum); });
  } else if (const float* passed = p.passed) {
    each([&](Vector sum, int, int64_t at, bool)
             HWY_ATTR { return hn::IfThenZeroElse(hn::Le(hn::LoadU(d, passed + offset + at), zero), sum); });
  } else if (const float* slope = p.slope) {
    each([&](Vector sum, int, int64_t at, bool) HWY_ATTR { return hn::Mul(sum, hn::LoadU(d, slope + offset + at)); });
  }
  each([&](Vector sum, int, int64_t at, bool last) HWY_ATTR {
    last&& columns < width ? hn::StoreN(sum, d, c + at, columns) : hn::StoreU(sum, d, c + at);
    return sum;
  });
}

template <int Vectors, bool Ragged, bool Paired>
HWY_NOINLINE void multiply_rows(const Product& p, int64_t column, int64_t columns) {
  constexpr int rows = block_rows(Vectors);
  int64_t row = 0;
  for (; row + rows <= p.m; row += rows) multiply_block<rows, Vectors, Ragged, Paired>(p, row, column, columns);
  for (; row + 4 <= p.m; row += 4) multiply_block<4, Vectors, Ragged, Paired>(p, row, column, columns);
  for (; row + 2 <= p.m; row += 2) multiply_block<2, Vectors, Ragged, Paired>(p, row, column, columns);
  if (row < p.m) multiply_block<1, Vectors, Ragged, Paired>(p, row, column, columns);
}

template <int Vectors, bool Paired>
void multiply_panel(const Product& p, int64_t column) {
  const int64_t columns = p.n - column - (Vectors - 1) * width;
  columns < width ? multiply_rows<Vectors, true, Paired>(p, column, columns)
                  : multiply_rows<Vectors, false, Paired>(p, column, width);
}

template <bool Paired>
void multiply_panels(const Product& p) {
  for (int64_t column = 0; column < p.n;) {
    const int64_t left = (p.n - column + width - 1) / width;
    // A panel of one vector makes poor use of the registers, so the one before it gives way.
    const int64_t vectors = left == most_vectors + 1 ? most_vectors - 1 : std::min<int64_t>(left, most_vectors);
    switch (vectors) {
      case 1: multiply_panel<1, Paired>(p, column); break;
      case 2: multiply_panel<2, Paired>(p, column); break;
      case 3: multiply_panel<3, Paired>(p, column); break;
      default: multiply_panel<most_vectors, Paired>(p, column);
    }
    column += vectors * width;
  }
}

// Down a transposed A, each step of k is another cache line and soon another page. So a long k is taken in slices,
// whose lines are still there when the next block needs them.
void multiply(const Product& p) {
  if (has_pairs && p.is_paired) return multiply_panels<has_pairs>(p);
  if (p.a_row_stride != 1 || p.k <= 2 * slice_depth) return multiply_panels<false>(p);
  for (int64_t done = 0; done < p.k; done += slice_depth) {
    Product slice = p;
    slice.a += done * p.a_column_stride;
    slice.b += done * p.b_row_stride;
    slice.k = std::min(slice_depth, p.k - done);
    if (done > 0) {
      slice.accumulate = true;
      slice.bias = slice.column_bias = nullptr;
    }
    if (done + slice.k < p.k) {
      slice.relu = false;
      slice.passed = slice.slope = nullptr;
    }
    multiply_panels<false>(slice);
  }
}

int64_t panel_width() { return std::max(most_vectors * width / lanes, int64_t{1}) * lanes; }
bool multiplies_pairs() { return has_pairs; }

}  // namespace
}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kindling::detail::simd {

HWY_EXPORT(multiply);
HWY_EXPORT(multiplies_pairs);

void multiply(const Product& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }

bool multiplies_pairs() { return HWY_DYNAMIC_DISPATCH(multiplies_pairs)(); }

HWY_EXPORT(panel_width);
int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }

bool has_matrix_unit() {
  // The question resets Highway's choice of an instruction set, so it is asked only once.
  static const bool has_it = (hwy::SupportedTargets() & HWY_AVX3_SPR) != 0;
  return has_it;
}

}  // namespace kindling::detail::simd
#endif

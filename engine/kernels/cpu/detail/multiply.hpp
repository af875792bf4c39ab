#pragma once

#include <functional>

#include <ATen/core/Tensor.h>

#include <kindling/engine/kernels/simd/detail/values.hpp>

namespace kindling::detail::kernels {

/// One side of a product.
struct Factor {
  /// Copies `rows` by `columns` values, from that row and column on, to a matrix whose rows are contiguous.
  using Gather =
      std::function<void(int64_t row, int64_t column, int64_t rows, int64_t columns, const simd::Matrix& to)>;

  simd::Matrix matrix;
  /// If it is set, the matrix does not lie in memory, and `matrix` tells only its type.
  const Gather* gather = nullptr;
};

/// C = A B + bias, for A of m by k and B of k by n. Any of them may be narrow. The rows of C are contiguous.
struct Multiplication {
  Factor a;
  Factor b;
  simd::Matrix c;
  int64_t m;
  int64_t n;
  int64_t k;
  /// Whether A and B may be rounded to bfloat16. The sums are float32 in any case.
  bool may_narrow = false;
  /// One value for each column, or null.
  simd::Values bias{};
  /// Adds to C, which must then be float32.
  bool accumulate = false;
};

/// On as many of LibTorch's threads as pay off.
void multiply(const Multiplication& product);
void multiply_on_this_thread(const Multiplication& product);

/// The tensor, or a copy if neither of its last two dimensions is contiguous.
[[nodiscard]] at::Tensor with_unit_stride(const at::Tensor& matrices);
/// The first matrix of such a tensor.
[[nodiscard]] simd::Matrix matrix_of(const at::Tensor& matrices);

/// Whether LibTorch's products of that type are faster on this processor.
[[nodiscard]] bool leaves_products_to_libtorch(at::ScalarType dtype);

}  // namespace kindling::detail::kernels

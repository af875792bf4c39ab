#pragma once

#include <cstdint>

/// Kernels on arrays, each compiled for several instruction sets, of which the best is chosen at run time. They run on
/// the calling thread, and compute in float32.
namespace kindling::detail::simd {

/// No vector is longer. Buffers are padded to a multiple of it.
inline constexpr int64_t lanes = 16;

constexpr int64_t pieces_of(int64_t count, int64_t piece) { return (count + piece - 1) / piece; }
constexpr int64_t padded(int64_t count) { return pieces_of(count, lanes) * lanes; }
/// As `padded`, for the length of a row. Rows that are a multiple of 4 KB apart would share their places in the cache.
constexpr int64_t spread(int64_t count) { return padded(count) | lanes; }

/// An array of float32, or if it is narrow of bfloat16. An optional one may be null, and then stays so.
struct Values {
  void* data = nullptr;
  int64_t value_bytes = sizeof(float);

  explicit operator bool() const { return data != nullptr; }
  [[nodiscard]] float* floats() const { return static_cast<float*>(data); }
  [[nodiscard]] bool is_narrow() const { return value_bytes == 2; }
  Values operator+(int64_t count) const {
    return {data == nullptr ? nullptr : static_cast<char*>(data) + count * value_bytes, value_bytes};
  }
};

/// Where the values of a matrix lie. One of the strides is 1.
struct Matrix {
  Values values{};
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  /// The part that begins there.
  [[nodiscard]] Matrix from(int64_t row, int64_t column) const {
    return {values + (row * row_stride + column * column_stride), row_stride, column_stride};
  }
  [[nodiscard]] Matrix transposed() const { return {values, column_stride, row_stride}; }
};

/// A function of one value.
enum class Curve { identity, relu, relu6, hardswish, tanh, sigmoid, silu, gelu, gelu_tanh };

}  // namespace kindling::detail::simd

#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <kindling/engine/fused/activation.hpp>
#include <kindling/engine/optim/detail/update_rule.hpp>

/// Kernels on float32 arrays, each compiled for several instruction sets, of which the best is chosen at run time.
///
/// A tile is a matrix with a row per feature and a column per sample, `tile_width` apart. With vectors running along
/// the samples, weights are only ever broadcast, so they are used where they lie, whatever their shape.
namespace kindling::detail::simd {

/// No vector is longer. Buffers are padded to a multiple of it.
inline constexpr int64_t lanes = 16;
inline constexpr int64_t tile_width = 64;

constexpr int64_t padded(int64_t count) { return (count + lanes - 1) / lanes * lanes; }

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
  bool relu = false;
  /// Laid out as C. The result is zeroed where `passed` is not above 0, or else multiplied by `slope`.
  const float* passed = nullptr;
  const float* slope = nullptr;
};

void multiply(const Product& product);

/// Both counts are multiples of `lanes`.
void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns);

/// Sums each of a tile's rows over `samples` columns, a multiple of `lanes`.
void sum_rows(const float* tile, int64_t rows, int64_t samples, float* sums, bool accumulate);

/// Applies tanh, sigmoid or GELU to a tile in place, and writes the derivative to `slope`.
void activate(Activation activation, float* tile, float* slope, int64_t rows, int64_t samples);

enum class LossKind { mse, l1, huber, bce, cross_entropy };

/// Returns the summed loss of a tile's first `samples` columns, and writes `scale` times its derivative to `delta`,
/// with zeros in the padding. For cross-entropy `targets` is one row of labels.
double loss_and_delta(LossKind kind, const float* outputs, const float* targets, float* delta, int64_t rows,
                      int64_t samples, float scale);

/// to = from / divisor
void convert(const uint8_t* from, float* to, int64_t count, float divisor);
/// to = from * scale
void scale(const float* from, float* to, int64_t count, float scale);
/// to += from * scale
void add_scaled(const float* from, float* to, int64_t count, float scale);
float dot(const float* a, const float* b, int64_t count);

/// Steps `count` weights from `first` on. `gradient` begins at the first of them.
void update(const HostUpdate& parameter, const float* gradient, int64_t first, int64_t count);

/// For tests: calls `work` once for each instruction set that this machine can run, with that one in use.
void for_each_instruction_set(const std::function<void(const std::string& name)>& work);

}  // namespace kindling::detail::simd

#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <kindling/engine/base/activation.hpp>
#include <kindling/engine/kernels/detail/loss_kind.hpp>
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

/// Applies an activation to a tile in place, and writes the derivative to `slope`.
void activate(Activation activation, float* tile, float* slope, int64_t rows, int64_t samples);

/// Multiplies a tile by another, element by element.
void multiply_tiles(float* tile, const float* factors, int64_t rows, int64_t samples);

/// A LayerNorm over a tile's rows.
struct TileNorm {
  int64_t rows;
  int64_t samples;
  /// Null for ones, and for zeros.
  const float* weight;
  const float* bias;
  float epsilon;
  /// A tile and a row, which the forward pass writes for the backward pass.
  float* normalized;
  float* inverse_deviation;
};

void normalize_tile(const TileNorm& norm, float* tile);
/// Turns the deltas of the output into those of the input, and writes the gradients of the weight and the bias.
void normalize_tile_backward(const TileNorm& norm, float* delta, float* weight_gradient, float* bias_gradient);

/// A LayerNorm over each row of a contiguous matrix.
struct RowNorm {
  int64_t rows;
  int64_t columns;
  const float* input;
  const float* weight;
  /// A value for each row, which the forward pass writes for the backward pass.
  float* mean;
  float* inverse_deviation;
};

void normalize_rows(const RowNorm& norm, const float* bias, float epsilon, float* output);
void normalize_rows_backward(const RowNorm& norm, const float* gradient, float* input_gradient, float* weight_gradient,
                             float* bias_gradient);

/// One channels-last image on its way through BatchNorm, ReLU, and max-pooling over a window of 1 by 1 or 2 by 2.
struct ImageBlock {
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t window;
  const float* input;
  /// For each channel: BatchNorm gives (input - mean) * scale + bias.
  const float* mean;
  const float* scale;
  const float* bias;
};

/// Adds each channel's sum of (input - mean) to `sums`, and that of its square to `squares`.
void add_moments(const ImageBlock& image, double* sums, double* squares);
/// With a window of 2, `picked` gets the input that gave each output.
void block_forward(const ImageBlock& image, float* output, float* picked);
/// Adds each channel's sum of the gradients that pass ReLU to `sums`, and that of those times (input - mean) to
/// `products`. With a window of 1, `picked` is the input.
void add_block_gradients(const ImageBlock& image, const float* picked, const float* gradient, double* sums,
                         double* products);
/// Writes scale * (the gradient that reaches an input) + slope * (input - mean) + offset.
void block_backward(const ImageBlock& image, const float* picked, const float* gradient, const float* slope,
                    const float* offset, float* input_gradient);

/// What LibTorch's operators of these names do to a and b. The backward ones get the gradient as a.
enum class Operation {
  copy,
  add,
  subtract,
  multiply,
  divide,
  negate,
  relu,
  relu_backward,
  tanh,
  tanh_backward,
  sigmoid,
  sigmoid_backward,
  gelu,
  gelu_backward,
  silu,
  silu_backward,
};

/// An array, or one value for all elements.
struct Operand {
  const float* values;
  bool is_array;
};

/// `alpha` scales b in an addition or a subtraction.
void apply(Operation operation, Operand a, Operand b, float alpha, float* result, int64_t count);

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

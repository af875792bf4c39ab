// Matrix products that are spread over the whole GPU, a tile of 16 x 16 to a block.
#pragma once

#include <kindling/engine/kernels/cuda/detail/dense_layers.hpp>

namespace kindling::detail::cuda {

inline constexpr int tile_size = 16;

using FourByFour = std::array<Four, 4>;

/// One side of a product, with `count` vectors of `length` elements. Element k of vector i is `data[i * pitch + k]`, or
/// if it is transposed `data[k * pitch + i]`.
template <bool IsTransposed, bool IsAligned = true>
struct Operand {
  const float* data;
  int pitch;
  int count;
  int length;
  /// What the rows hold past their ends.
  float beyond = 0;

  /// The vectors from `i` on, and their elements from `k` on.
  [[nodiscard]] KINDLING_KERNEL FourByFour load(int i, int k) const {
    const int row = IsTransposed ? k : i;
    const int rows = IsTransposed ? length : count;
    const int column = IsTransposed ? i : k;
    const int columns = IsTransposed ? count : length;
    FourByFour result;
    KINDLING_UNROLL
    for (int r = 0; r < 4; ++r) {
      const int at = (row + r) * pitch + column;
      const int inside = row + r < rows ? columns - column : 0;
      const Four four = IsAligned && inside > 0 ? Four::load(data + at) : Four{};
      KINDLING_UNROLL
      for (int c = 0; c < 4; ++c)
        (IsTransposed ? result[c][r] : result[r][c]) = c >= inside ? beyond : (IsAligned ? four[c] : data[at + c]);
    }
    return result;
  }
};

/// Calls `finish(i, j, the dot product of a's vector i and b's vector j)` for one tile, also where that reaches past
/// the operands. Sixteen threads take each part of the sum. It needs `tile_size` shared floats for each thread.
template <class Block, class A, class B, class Finish>
KINDLING_KERNEL void tile_product(Block block, const A& a, int first_i, const B& b, int first_j, const Finish& finish) {
  const int parts = block.threads / 16;
  block.phase([&](int thread) {
    const int part = thread / 16;
    const int i = thread / 4 % 4 * 4;
    const int j = thread % 4 * 4;
    FourByFour sums{};
    for (int k = 4 * part; k < a.length; k += 4 * parts) {
      const FourByFour x = a.load(first_i + i, k);
      const FourByFour y = b.load(first_j + j, k);
      KINDLING_UNROLL
      for (int n = 0; n < 64; ++n) sums[n / 4 % 4][n % 4] += x[n / 4 % 4][n / 16] * y[n % 4][n / 16];
    }
    KINDLING_UNROLL
    for (int r = 0; r < 4; ++r) sums[r].store(block.shared + (part * tile_size + i + r) * tile_size + j);
  });
  block.phase([&](int thread) {
    for (int item = thread; item < tile_size * tile_size; item += block.threads) {
      float sum = 0;
      for (int part = 0; part < parts; ++part) sum += block.shared[part * tile_size * tile_size + item];
      finish(first_i + item / tile_size, first_j + item % tile_size, sum);
    }
  });
}

/// A linear layer's forward or backward pass. A block owns 16 units of 16 samples.
template <bool IsBackward>
struct TiledLayer {
  Layer layer;
  int samples;

  [[nodiscard]] constexpr int units() const { return IsBackward ? layer.input.width : layer.output.width; }
  [[nodiscard]] constexpr int blocks() const { return divide_up(samples, tile_size) * divide_up(units(), tile_size); }

  template <class Block>
  KINDLING_KERNEL void operator()(Block block) const {
    layer.is_aligned ? multiply<true>(block) : multiply<false>(block);
  }

  template <bool IsAligned, class Block>
  KINDLING_KERNEL void multiply(Block block) const {
    const Matrix& from = IsBackward ? layer.deltas : layer.input;
    const Operand<false> given{from.data, padded(from.width), samples, from.width};
    const Operand<IsBackward, IsAligned> weight{layer.weight, layer.input.width, units(), from.width};
    const int across = divide_up(units(), tile_size);
    tile_product(block, given, block.index / across * tile_size, weight, block.index % across * tile_size,
                 [&](int sample, int unit, float sum) {
                   if (sample >= samples || unit >= units()) return;
                   if constexpr (IsBackward) {
                     layer.input_deltas.row(sample)[unit] *= sum;
                   } else {
                     layer.finish(sample, unit, layer.bias != nullptr ? sum + layer.bias[unit] : sum);
                   }
                 });
  }
};

/// Sums the gradients of weights and biases over the batch, and updates them. A block owns 16 x 16 of them.
struct UpdateWeights {
  struct Parameter {
    Trained trained;
    /// It is null for a bias that does not exist.
    float* gradient;
  };
  /// The bias counts as one more column of the weight, whose input is 1. With an input of no width, only the bias is
  /// left, and that is how a LayerNorm's parameters are summed.
  struct Product {
    Matrix deltas;
    Matrix input;
    Parameter weight;
    Parameter bias;
    int first_block;

    [[nodiscard]] constexpr int across() const { return input.width / tile_size + 1; }
    [[nodiscard]] constexpr int blocks() const { return across() * divide_up(deltas.width, tile_size); }
  };

  int count;
  int samples;
  /// Whether the gradients of earlier batches are kept.
  bool accumulates;
  const Scales* scales;
  std::array<Product, max_layers> products;

  template <class Block>
  KINDLING_KERNEL void operator()(Block block) const {
    int which = 0;
    while (which + 1 < count && products[which + 1].first_block <= block.index) ++which;
    const Product& product = products[which];
    const int inputs = product.input.width;
    const int outputs = product.deltas.width;
    const Operand<true> deltas{product.deltas.data, padded(outputs), outputs, samples};
    const Operand<true> input{product.input.data, padded(inputs), inputs, samples, /*beyond=*/1};
    const int own = block.index - product.first_block;
    const float scale = scales->gradient;
    tile_product(block, deltas, own / product.across() * tile_size, input, own % product.across() * tile_size,
                 [&](int unit, int column, float sum) {
                   const Parameter& parameter = column < inputs ? product.weight : product.bias;
                   if (unit >= outputs || column > inputs || parameter.gradient == nullptr) return;
                   const int at = column < inputs ? unit * inputs + column : unit;
                   const float gradient = sum * scale + (accumulates ? parameter.gradient[at] : 0);
                   if (parameter.trained.rule != nullptr) parameter.trained.update(at, Floats<1>{{gradient}});
                   parameter.gradient[at] = gradient;
                 });
  }
};

}  // namespace kindling::detail::cuda

#pragma once

#include <kindling/engine/base/activation.hpp>
#include <kindling/engine/kernels/detail/loss_kind.hpp>
#include <kindling/engine/kernels/simd/detail/values.hpp>

namespace kindling::detail::simd {

/// A tile is a matrix with a row per feature and a column per sample, `tile_width` apart. With vectors running along
/// the samples, weights are only ever broadcast, so they are used where they lie, whatever their shape.
inline constexpr int64_t tile_width = 64;

/// Both counts are multiples of `lanes`.
void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns);

/// Sums each of a tile's rows over `samples` columns, a multiple of `lanes`.
void sum_rows(const float* tile, int64_t rows, int64_t samples, float* sums, bool accumulate);

/// Applies an activation to a tile in place, and writes the derivative to `slope`.
void activate(Activation activation, float* tile, float* slope, int64_t rows, int64_t samples);

/// The same for GELU, where no derivative is needed.
void apply_gelu(float* tile, int64_t rows, int64_t samples);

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

/// Cosines of one row of a tile, each with a frequency and a phase, and mixtures of them.
struct TileWaves {
  static constexpr int64_t mixed = 3;

  int64_t waves;
  int64_t samples;
  const float* input;
  /// A value for each wave, and `mixed` of them for each.
  const float* frequencies;
  const float* phases;
  const float* mixtures;
  /// Tiles with a row for each wave, which the forward pass writes for the backward pass.
  float* cosines;
  float* sines;
};

/// Writes a row for each mixture.
void mix_waves(const TileWaves& waves, float* tile);
/// Takes the deltas of those rows, and adds to the three gradients.
void mix_waves_backward(const TileWaves& waves, const float* delta, float* frequencies, float* phases, float* mixtures);

/// Returns the summed loss of a tile's first `samples` columns, and writes `scale` times its derivative to `delta`,
/// with zeros in the padding. For cross-entropy `targets` is one row of labels.
double loss_and_delta(LossKind kind, const float* outputs, const float* targets, float* delta, int64_t rows,
                      int64_t samples, float scale);

}  // namespace kindling::detail::simd

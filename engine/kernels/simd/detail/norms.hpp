#pragma once

#include <kindling/engine/kernels/simd/detail/values.hpp>

namespace kindling::detail::simd {

/// LayerNorm, or without a mean RMSNorm, over each row of a contiguous matrix.
struct RowNorm {
  int64_t rows;
  int64_t columns;
  Values input;
  /// Null for ones.
  const float* weight;
  /// A value for each row, which the forward pass writes for the backward pass.
  float* mean;
  float* inverse_deviation;
};

/// `bias` may be null.
void normalize_rows(const RowNorm& norm, const float* bias, float epsilon, Values output);
/// It adds to the gradients of the weight and the bias.
void normalize_rows_backward(const RowNorm& norm, Values gradient, Values input_gradient, float* weight_gradient,
                             float* bias_gradient);

/// Channels-last pixels on their way through BatchNorm, a sum with an optional residual, and an activation.
struct NormBlock {
  int64_t pixels;
  int64_t channels;
  Values input;
  Values residual;
  Curve curve;
  /// For each channel: BatchNorm gives (input - mean) * scale + bias.
  const float* mean;
  const float* scale;
  const float* bias;
};

/// For each channel: what the batch's statistics add to an input's gradient is slope * (input - mean) + offset.
struct StatisticsGradient {
  const float* mean;
  const float* slope;
  const float* offset;
};

/// Adds each channel's sum of (input - mean) to `sums`, and that of its square to `squares`.
void add_moments(const NormBlock& block, float* sums, float* squares);
void block_forward(const NormBlock& block, Values output);
/// Adds each channel's sum of the gradients that pass the activation to `sums`, and that of those times (input - mean)
/// to `products`.
void add_block_gradients(const NormBlock& block, Values gradient, float* sums, float* products);
void block_backward(const NormBlock& block, Values gradient, const StatisticsGradient& statistics,
                    Values input_gradient, Values residual_gradient);

}  // namespace kindling::detail::simd

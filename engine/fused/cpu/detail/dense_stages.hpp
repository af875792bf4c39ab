#pragma once

#include <vector>

#include <kindling/engine/fused/cpu/detail/host_access.hpp>
#include <kindling/engine/fused/dense_step.hpp>

namespace kindling::detail {

/// An activation, a LayerNorm or a dropout as the kernels see it, for the length of one step.
struct StageView {
  std::variant<Activation, DenseNorm, DenseDropout> stage;
  /// Where a norm's gradients begin in the flat array of all gradients.
  int64_t weight_offset = 0;
  int64_t bias_offset = 0;
  /// A dropout's ones and zeros, with a row per sample of the batch. They are undefined if it drops nothing.
  at::Tensor mask{};
  float kept_scale = 1;

  /// Draws a dropout's mask.
  void begin_batch(int64_t samples, int64_t width);
};

/// One stage's work on one tile, and what it keeps from the forward pass for the backward pass.
class TileStage {
 public:
  TileStage(const StageView& view, int64_t rows);

  /// Changes the tile in place. It holds the batch's samples from `first` on.
  void forward(float* tile, int64_t first, int64_t samples);
  /// Turns the deltas of the output into those of the input.
  void backward(float* delta);
  /// Writes or adds the gradients of `count` of a norm's features, into the flat array of all gradients.
  void gradients(int64_t first, int64_t count, float* flat, bool accumulate) const;

 private:
  [[nodiscard]] simd::TileNorm tile_norm(const DenseNorm& norm) const;

  const StageView& view_;
  int64_t rows_;
  int64_t columns_ = 0;
  /// A tile of slopes or of normalized values, and then a row for a norm's deviations.
  at::Tensor kept_;
  std::vector<float> weight_gradient_;
  std::vector<float> bias_gradient_;
};

}  // namespace kindling::detail

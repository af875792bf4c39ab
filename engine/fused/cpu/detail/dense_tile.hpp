#pragma once

#include <vector>

#include <kindling/engine/fused/cpu/detail/dense_stages.hpp>

namespace kindling::detail {

/// A dense layer as the kernels see it, for the length of one step.
struct LayerView {
  int64_t inputs;
  int64_t outputs;
  /// An activation that is the layer's only stage is done together with the products. Any other is among the stages.
  std::optional<Activation> activation{};
  std::vector<StageView> stages{};
  const float* weight = nullptr;
  const float* bias = nullptr;
  /// Where their gradients begin in a flat array of all gradients.
  int64_t weight_offset = 0;
  int64_t bias_offset = 0;
  /// Its weight's place among the parameters. The rest of its parameters, up to the end, have a value per output.
  size_t first_parameter = 0;
  size_t end_parameter = 0;
};

/// Takes up to `simd::tile_width` samples through all layers, while their values stay in the cache.
class DenseTile {
 public:
  /// Without `keeps_all_layers`, a layer's deltas last only until the next layer's are made, and take less of the
  /// cache.
  DenseTile(const std::vector<LayerView>& layers, bool keeps_all_layers);

  /// Gathers the samples from `first` on, and writes their rows of `predictions`.
  void forward(const HostRows& input, int64_t first, int64_t samples, float* predictions);
  /// Returns the summed loss. `targets` has a row per sample of the tile: a label, or a value per output.
  double score(LossKind loss, const float* targets, float scale);
  /// Makes ready for this layer's gradients, and passes the deltas on to the layer before it. Call it from last to
  /// first.
  void backward(size_t layer);
  /// Writes or adds the gradients of `count` of that layer's outputs, into the flat array of all gradients.
  void gradients(size_t layer, int64_t first, int64_t count, float* flat, bool accumulate) const;

 private:
  float* allocate(int64_t floats);
  [[nodiscard]] int64_t row_stride(size_t layer) const;

  const std::vector<LayerView>& layers_;
  std::vector<at::Tensor> memory_;
  /// Tiles: each layer's input, and the last one's output.
  std::vector<float*> values_;
  /// Tiles, for each layer's output: the derivative of its activation, and that of the loss.
  std::vector<float*> slopes_;
  std::vector<float*> deltas_;
  /// Each layer's input again, with a row per sample.
  std::vector<float*> rows_;
  std::vector<std::vector<TileStage>> stages_;
  float* targets_;
  int64_t samples_ = 0;
};

}  // namespace kindling::detail

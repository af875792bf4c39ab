#pragma once

#include <kindling/engine/kernels/simd/detail/tiles.hpp>
#include <kindling/models/detail/tabular_step.hpp>

namespace kindling::detail {

/// Zeroed floats that the kernels may take.
class AlignedFloats {
 public:
  explicit AlignedFloats(int64_t count = 0);
  operator float*() const noexcept { return data_; }

 private:
  at::Tensor memory_;
  float* data_;
};

/// Up to `simd::tile_width` samples of a batch, as tiles that all members read.
struct TabularTile {
  /// Unless it `trains`, it has no room for targets and dropout.
  TabularTile(const TabularParts& parts, bool trains);

  /// Takes that many rows of inputs. Each category is shown.
  void fill(const TabularParts& parts, const float* rows, int64_t count);
  /// Writes one column of the samples' rows, which have `width` values, as a row of a tile.
  void copy_column(const float* column, int64_t width, float* to) const;

  int64_t samples = 0;
  AlignedFloats numbers;
  /// For each column of categories and each sample: its row of a member's table, or -1 if it is hidden.
  std::vector<int64_t> ids;
  AlignedFloats targets;
  /// For each hidden layer. They count only if `drops`.
  std::vector<AlignedFloats> dropout;
  bool drops = false;
};

/// Takes one member at a time through a step, while its weights and their gradients stay in this thread's cache.
class TabularMember {
 public:
  /// `parts` must outlive it. Unless it `trains`, it has no room for gradients.
  TabularMember(const TabularParts& parts, bool trains);

  /// Takes up that member's weights.
  void become(int64_t member);
  /// Returns the tile of its outputs.
  const float* forward(const TabularTile& tile);

  /// Unless it `accumulates`, the member's part of the gradients begins at 0.
  void begin_gradients(bool accumulates);
  /// Returns the summed loss, and adds `scale` times its gradient.
  double backward(const TabularTile& tile, LossKind loss, float scale);
  /// Hands the gradients to the parameters.
  void end_gradients();

 private:
  /// This member's part of a weight with its gain applied, and the gradient of that.
  struct Weight {
    Weight(const GainedWeight& whole, int64_t members, bool trains);

    const GainedWeight* source;
    int64_t size;
    AlignedFloats values;
    AlignedFloats gradient;
  };

  struct Layer {
    int64_t inputs;
    int64_t outputs;
    Weight weight;
    Weight bias;
    /// Tiles: its input, the slopes of the activation that has made that, and the deltas there.
    AlignedFloats input;
    AlignedFloats slopes;
    AlignedFloats deltas;
  };

  void for_each_weight(const c10::function_ref<void(Weight&)>& visit);
  [[nodiscard]] float gain_of(const GainedWeight& weight) const;
  [[nodiscard]] simd::TileWaves waves_of(int64_t number, const TabularTile& tile) const;
  [[nodiscard]] const float* weight_of(size_t layer) const {
    return layer == 0 ? scaled_first_ : layers_[layer].weight.values;
  }
  void embed(const TabularTile& tile);
  void embed_backward(const TabularTile& tile);

  const TabularParts& parts_;
  bool trains_;
  int64_t members_;
  int64_t numbers_;
  int64_t member_ = 0;
  bool accumulates_ = false;
  Weight frequencies_;
  Weight phases_;
  Weight mixtures_;
  Weight scales_;
  std::vector<Layer> layers_;
  /// The first layer's weight times the scales.
  AlignedFloats scaled_first_;
  AlignedFloats cosines_;
  AlignedFloats sines_;
  AlignedFloats output_;
  AlignedFloats output_deltas_;
  /// A layer's deltas again, with a row for each sample.
  AlignedFloats delta_rows_;
  /// The member's table of categories and its gradient, where they lie. Most of their rows are in no batch.
  const float* categories_ = nullptr;
  float* category_gradient_ = nullptr;
};

}  // namespace kindling::detail

#include <kindling/engine/fused/cpu/detail/dense_tile.hpp>

#include <algorithm>

#include <kindling/engine/kernels/simd/detail/matrix.hpp>

namespace kindling::detail {

using simd::padded;
using simd::tile_width;

DenseTile::DenseTile(const std::vector<LayerView>& layers, bool keeps_all_layers) : layers_(layers) {
  int64_t widest = 0;
  for (const LayerView& layer : layers) widest = std::max(widest, padded(layer.outputs) + simd::lanes);
  values_.push_back(allocate(padded(layers.front().inputs) * tile_width));
  for (size_t i = 0; i < layers.size(); ++i) {
    const int64_t size = padded(layers[i].outputs) * tile_width;
    values_.push_back(allocate(size));
    slopes_.push_back(layers[i].activation.value_or(Activation::relu) != Activation::relu ? allocate(size) : nullptr);
    stages_.emplace_back();
    for (const StageView& stage : layers[i].stages) stages_.back().emplace_back(stage, layers[i].outputs);
    if (keeps_all_layers) {
      deltas_.push_back(allocate(size));
      rows_.push_back(allocate(row_stride(i) * tile_width));
    } else {
      deltas_.push_back(i < 2 ? allocate(widest * tile_width) : deltas_[i - 2]);
      rows_.push_back(i < 2 ? allocate((i == 0 ? row_stride(0) : widest) * tile_width) : rows_[1]);
    }
  }
  targets_ = allocate(layers.back().outputs * tile_width);
}

float* DenseTile::allocate(int64_t floats) {
  auto* data = memory_.emplace_back(host_tensor({floats})).data_ptr<float>();
  std::fill_n(data, floats, 0.0F);
  return data;
}

// An odd number of cache lines, or the rows would crowd into a few sets of the cache.
int64_t DenseTile::row_stride(size_t layer) const { return padded(layers_[layer].inputs) | simd::lanes; }

void DenseTile::forward(const HostRows& input, int64_t first, int64_t samples, float* predictions) {
  samples_ = samples;
  const int64_t columns = padded(samples);
  const int64_t stride = row_stride(0);
  input.read(first, samples, rows_[0], stride);
  std::fill(rows_[0] + samples * stride, rows_[0] + columns * stride, 0.0F);
  simd::transpose(rows_[0], stride, values_[0], tile_width, columns, padded(layers_[0].inputs));

  for (size_t i = 0; i < layers_.size(); ++i) {
    const LayerView& layer = layers_[i];
    simd::multiply({.a = layer.weight,
                    .a_row_stride = layer.inputs,
                    .a_column_stride = 1,
                    .b = values_[i],
                    .b_row_stride = tile_width,
                    .c = values_[i + 1],
                    .c_row_stride = tile_width,
                    .m = layer.outputs,
                    .n = columns,
                    .k = layer.inputs,
                    .bias = layer.bias,
                    .relu = layer.activation == Activation::relu});
    if (slopes_[i] != nullptr) simd::activate(*layer.activation, values_[i + 1], slopes_[i], layer.outputs, columns);
    for (TileStage& stage : stages_[i]) stage.forward(values_[i + 1], first, samples);
  }

  const int64_t outputs = layers_.back().outputs;
  for (int64_t sample = 0; sample < samples; ++sample) {
    for (int64_t row = 0; row < outputs; ++row)
      predictions[(first + sample) * outputs + row] = values_.back()[row * tile_width + sample];
  }
}

double DenseTile::score(LossKind loss, const float* targets, float scale) {
  const int64_t outputs = layers_.back().outputs;
  const int64_t per_sample = loss == LossKind::cross_entropy ? 1 : outputs;
  for (int64_t sample = 0; sample < samples_; ++sample) {
    for (int64_t row = 0; row < per_sample; ++row)
      targets_[row * tile_width + sample] = targets[sample * per_sample + row];
  }
  return simd::loss_and_delta(loss, values_.back(), targets_, deltas_.back(), outputs, samples_, scale);
}

void DenseTile::backward(size_t layer) {
  if (layer == 0) return;
  const LayerView& view = layers_[layer];
  const int64_t columns = padded(samples_);
  simd::multiply({.a = view.weight,
                  .a_row_stride = 1,
                  .a_column_stride = view.inputs,
                  .b = deltas_[layer],
                  .b_row_stride = tile_width,
                  .c = deltas_[layer - 1],
                  .c_row_stride = tile_width,
                  .m = view.inputs,
                  .n = columns,
                  .k = view.outputs,
                  .passed = layers_[layer - 1].activation == Activation::relu ? values_[layer] : nullptr,
                  .slope = slopes_[layer - 1]});
  for (size_t stage = stages_[layer - 1].size(); stage-- > 0;) stages_[layer - 1][stage].backward(deltas_[layer - 1]);
  simd::transpose(values_[layer], tile_width, rows_[layer], row_stride(layer), padded(view.inputs), columns);
}

void DenseTile::gradients(size_t layer, int64_t first, int64_t count, float* flat, bool accumulate) const {
  const LayerView& view = layers_[layer];
  const float* deltas = deltas_[layer] + first * tile_width;
  simd::multiply({.a = deltas,
                  .a_row_stride = tile_width,
                  .a_column_stride = 1,
                  .b = rows_[layer],
                  .b_row_stride = row_stride(layer),
                  .c = flat + view.weight_offset + first * view.inputs,
                  .c_row_stride = view.inputs,
                  .m = count,
                  .n = view.inputs,
                  .k = samples_,
                  .accumulate = accumulate});
  if (view.bias != nullptr)
    simd::sum_rows(deltas, count, padded(samples_), flat + view.bias_offset + first, accumulate);
  for (const TileStage& stage : stages_[layer]) stage.gradients(first, count, flat, accumulate);
}

}  // namespace kindling::detail

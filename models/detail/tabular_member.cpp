#include <kindling/models/detail/tabular_member.hpp>

#include <algorithm>
#include <span>

#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/arrays.hpp>
#include <kindling/engine/kernels/simd/detail/matrix.hpp>

namespace kindling::detail {
namespace {

static_assert(TabularParts::wave_mixtures == simd::TileWaves::mixed);

int64_t count_in(const at::Tensor& optional) { return optional.defined() ? optional.numel() : 0; }
std::span<const int64_t> integers_in(const at::Tensor& optional) {
  return {optional.defined() ? optional.const_data_ptr<int64_t>() : nullptr, static_cast<size_t>(count_in(optional))};
}
AlignedFloats tile_of(int64_t rows) { return AlignedFloats(simd::padded(rows) * simd::tile_width); }

}  // namespace

AlignedFloats::AlignedFloats(int64_t count) : memory_(host_tensor({count + 1})), data_(floats_of(memory_)) {
  std::fill_n(data_, count + 1, 0.0F);
}

TabularTile::TabularTile(const TabularParts& parts, bool trains)
    : numbers(tile_of(count_in(parts.number_columns))),
      ids(count_in(parts.category_columns) * simd::tile_width),
      targets(tile_of(trains ? parts.biases.back().stored.size(2) : 0)) {
  for (size_t layer = 0; trains && layer + 1 < parts.biases.size(); ++layer)
    dropout.push_back(tile_of(parts.biases[layer].stored.size(2)));
}

void TabularTile::copy_column(const float* column, int64_t width, float* to) const {
  for (int64_t i = 0; i < simd::tile_width; ++i) to[i] = i < samples ? column[i * width] : 0;
}

void TabularTile::fill(const TabularParts& parts, const float* rows, int64_t count) {
  samples = count;
  const int64_t width = parts.inputs();
  for (int64_t row = 0; const int64_t column : integers_in(parts.number_columns))
    copy_column(rows + column, width, numbers + row++ * simd::tile_width);
  for (int64_t row = 0; const int64_t column : integers_in(parts.category_columns)) {
    const int64_t lowest = integers_in(parts.first_ids)[row];
    const auto highest = static_cast<float>(integers_in(parts.last_ids)[row] - lowest);
    for (int64_t i = 0; i < samples; ++i) {
      const float cell = rows[i * width + column];
      ids[row * simd::tile_width + i] = lowest + (cell > 0 ? static_cast<int64_t>(std::min(cell, highest)) : 0);
    }
    ++row;
  }
}

TabularMember::Weight::Weight(const GainedWeight& whole, int64_t members, bool trains)
    : source(&whole), size(count_in(whole.stored) / members), values(size), gradient(trains ? size : 0) {}

TabularMember::TabularMember(const TabularParts& parts, bool trains)
    : parts_(parts),
      trains_(trains),
      members_(parts.paces.numel()),
      numbers_(count_in(parts.number_columns)),
      frequencies_(parts.frequencies, members_, trains),
      phases_(parts.phases, members_, trains),
      mixtures_(parts.mixtures, members_, trains),
      scales_(parts.scales, members_, trains),
      cosines_(tile_of(phases_.size)),
      sines_(tile_of(phases_.size)) {
  int64_t widest = 0;
  for (size_t i = 0; i < parts.weights.size(); ++i) {
    const int64_t inputs = parts.weights[i].stored.size(1);
    layers_.push_back({inputs, parts.weights[i].stored.size(2), Weight(parts.weights[i], members_, trains),
                       Weight(parts.biases[i], members_, trains), tile_of(inputs),
                       tile_of(i > 0 && trains ? inputs : 0), tile_of(trains ? inputs : 0)});
    widest = std::max(widest, layers_.back().outputs);
  }
  scaled_first_ = AlignedFloats(layers_.front().weight.size);
  output_ = tile_of(layers_.back().outputs);
  if (!trains) return;
  output_deltas_ = tile_of(layers_.back().outputs);
  delta_rows_ = tile_of(simd::spread(widest));
}

void TabularMember::for_each_weight(const c10::function_ref<void(Weight&)>& visit) {
  if (numbers_ > 0) {
    for (Weight* weight : {&frequencies_, &phases_, &mixtures_}) visit(*weight);
  }
  visit(scales_);
  for (Layer& layer : layers_) {
    visit(layer.weight);
    visit(layer.bias);
  }
}

float TabularMember::gain_of(const GainedWeight& weight) const {
  return static_cast<float>(weight.gain) * floats_of(parts_.paces)[member_];
}

void TabularMember::become(int64_t member) {
  member_ = member;
  for_each_weight([&](Weight& weight) {
    simd::scale(floats_of(weight.source->stored) + member * weight.size, weight.values, weight.size,
                gain_of(*weight.source));
  });
  const Layer& first = layers_.front();
  for (int64_t input = 0, at = 0; input < first.inputs; ++input, at += first.outputs)
    simd::scale(first.weight.values + at, scaled_first_ + at, first.outputs, scales_.values[input]);
  if (const at::Tensor& table = parts_.categories.stored; table.defined())
    categories_ = floats_of(table) + member * (table.numel() / members_);
}

void TabularMember::begin_gradients(bool accumulates) {
  accumulates_ = accumulates;
  for_each_weight([](Weight& weight) { std::fill_n(+weight.gradient, weight.size, 0.0F); });
  const at::Tensor& table = parts_.categories.stored;
  if (!table.defined()) return;
  const int64_t size = table.numel() / members_;
  category_gradient_ = floats_of(table.grad()) + member_ * size;
  if (!accumulates) std::fill_n(category_gradient_, size, 0.0F);
}

void TabularMember::end_gradients() {
  const Layer& first = layers_.front();
  for (int64_t input = 0, at = 0; input < first.inputs; ++input, at += first.outputs) {
    scales_.gradient[input] = simd::dot(first.weight.gradient + at, first.weight.values + at, first.outputs);
    simd::scale(first.weight.gradient + at, first.weight.gradient + at, first.outputs, scales_.values[input]);
  }
  for_each_weight([&](Weight& weight) {
    (accumulates_ ? simd::add_scaled : simd::scale)(weight.gradient,
                                                    floats_of(weight.source->stored.grad()) + member_ * weight.size,
                                                    weight.size, gain_of(*weight.source));
  });
}

simd::TileWaves TabularMember::waves_of(int64_t number, const TabularTile& tile) const {
  const int64_t waves = phases_.size / numbers_;
  const int64_t first = number * waves;
  return {.waves = waves,
          .samples = simd::padded(tile.samples),
          .input = tile.numbers + number * simd::tile_width,
          .frequencies = frequencies_.values + first,
          .phases = phases_.values + first,
          .mixtures = mixtures_.values + first * TabularParts::wave_mixtures,
          .cosines = cosines_ + first * simd::tile_width,
          .sines = sines_ + first * simd::tile_width};
}

// The first layer's input has the numbers, then their mixtures of waves, and then the categories' vectors.
void TabularMember::embed(const TabularTile& tile) {
  float* row = std::copy_n(+tile.numbers, numbers_ * simd::tile_width, +layers_.front().input);
  for (int64_t number = 0; number < numbers_; ++number, row += TabularParts::wave_mixtures * simd::tile_width)
    simd::mix_waves(waves_of(number, tile), row);
  const float gain = gain_of(parts_.categories);
  static constexpr std::array<float, TabularParts::category_width> hidden{};
  for (auto ids = tile.ids.begin(); ids != tile.ids.end(); ids += simd::tile_width) {
    for (int64_t sample = 0; sample < tile.samples; ++sample) {
      const float* vector = ids[sample] < 0 ? hidden.data() : categories_ + ids[sample] * TabularParts::category_width;
#pragma GCC unroll 8
      for (int64_t i = 0; i < TabularParts::category_width; ++i) row[i * simd::tile_width + sample] = gain * vector[i];
    }
    row += TabularParts::category_width * simd::tile_width;
  }
}

void TabularMember::embed_backward(const TabularTile& tile) {
  const float* row = layers_.front().deltas + numbers_ * simd::tile_width;
  for (int64_t number = 0; number < numbers_; ++number, row += TabularParts::wave_mixtures * simd::tile_width) {
    const simd::TileWaves waves = waves_of(number, tile);
    const int64_t first = number * waves.waves;
    simd::mix_waves_backward(waves, row, frequencies_.gradient + first, phases_.gradient + first,
                             mixtures_.gradient + first * TabularParts::wave_mixtures);
  }
  const float gain = gain_of(parts_.categories);
  for (auto ids = tile.ids.begin(); ids != tile.ids.end();
       ids += simd::tile_width, row += TabularParts::category_width * simd::tile_width) {
    for (int64_t sample = 0; sample < tile.samples; ++sample) {
      for (int64_t i = 0; ids[sample] >= 0 && i < TabularParts::category_width; ++i)
        category_gradient_[ids[sample] * TabularParts::category_width + i] += gain * row[i * simd::tile_width + sample];
    }
  }
}

const float* TabularMember::forward(const TabularTile& tile) {
  const int64_t columns = simd::padded(tile.samples);
  embed(tile);
  for (size_t i = 0; i < layers_.size(); ++i) {
    const Layer& layer = layers_[i];
    if (i > 0 && trains_) simd::activate(Activation::gelu, layer.input, layer.slopes, layer.inputs, columns);
    if (i > 0 && !trains_) simd::apply_gelu(layer.input, layer.inputs, columns);
    if (i > 0 && tile.drops) {
      for (float* values : {+layer.input, +layer.slopes})
        simd::multiply_tiles(values, tile.dropout[i - 1], layer.inputs, columns);
    }
    simd::multiply({.a = weight_of(i),
                    .a_row_stride = 1,
                    .a_column_stride = layer.outputs,
                    .b = layer.input,
                    .b_row_stride = simd::tile_width,
                    .c = i + 1 < layers_.size() ? layers_[i + 1].input : output_,
                    .c_row_stride = simd::tile_width,
                    .m = layer.outputs,
                    .n = columns,
                    .k = layer.inputs,
                    .bias = layer.bias.values});
  }
  return output_;
}

double TabularMember::backward(const TabularTile& tile, LossKind loss, float scale) {
  const int64_t columns = simd::padded(tile.samples);
  const double sum =
      simd::loss_and_delta(loss, output_, tile.targets, output_deltas_, layers_.back().outputs, tile.samples, scale);
  const float* deltas = output_deltas_;
  for (size_t i = layers_.size(); i-- > 0; deltas = layers_[i].deltas) {
    const Layer& layer = layers_[i];
    const int64_t stride = simd::spread(layer.outputs);
    simd::sum_rows(deltas, layer.outputs, columns, layer.bias.gradient, /*accumulate=*/true);
    simd::transpose(deltas, simd::tile_width, delta_rows_, stride, simd::padded(layer.outputs), columns);
    simd::multiply({.a = layer.input,
                    .a_row_stride = simd::tile_width,
                    .a_column_stride = 1,
                    .b = delta_rows_,
                    .b_row_stride = stride,
                    .c = layer.weight.gradient,
                    .c_row_stride = layer.outputs,
                    .m = layer.inputs,
                    .n = layer.outputs,
                    .k = tile.samples,
                    .accumulate = true});
    const int64_t plain = i == 0 ? numbers_ : 0;  // The numbers themselves need no deltas.
    simd::multiply({.a = weight_of(i) + plain * layer.outputs,
                    .a_row_stride = layer.outputs,
                    .a_column_stride = 1,
                    .b = deltas,
                    .b_row_stride = simd::tile_width,
                    .c = layer.deltas + plain * simd::tile_width,
                    .c_row_stride = simd::tile_width,
                    .m = layer.inputs - plain,
                    .n = columns,
                    .k = layer.outputs,
                    .slope = i > 0 ? +layer.slopes : nullptr});
  }
  embed_backward(tile);
  return sum;
}

}  // namespace kindling::detail

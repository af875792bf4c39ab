#pragma once

#include <kindling/engine/kernels/cuda/detail/dense_layers.hpp>

namespace kindling::detail::cuda {

/// A block takes a few samples through the last linear layers, the loss, and back. It keeps those layers' weights in
/// shared memory, and leaves their outputs and deltas behind for UpdateWeights. For a small model that is all layers.
///
/// Shared memory holds each layer's weight and bias, and then a row for each sample. A row holds the first layer's
/// input, each layer's output and deltas, and the targets. All of these are padded with zeros to multiples of four.
struct Tail {
  struct Part {
    Layer layer;
    /// Where the weight begins in shared memory, and where the input and the output begin in a sample's row.
    int weight_at;
    int input_at;
    int output_at;

    [[nodiscard]] constexpr int pitch() const { return padded_oddly(layer.input.width); }
    [[nodiscard]] constexpr int bias_at() const { return weight_at + padded(layer.output.width) * pitch(); }
    [[nodiscard]] constexpr int weight_end() const { return bias_at() + padded(layer.output.width); }
    [[nodiscard]] constexpr int deltas_at() const { return output_at + padded(layer.output.width); }
    [[nodiscard]] constexpr int row_end() const { return deltas_at() + padded(layer.output.width); }
  };

  int depth;
  int samples;
  /// From four on it is a multiple of four, and a thread takes four samples at a time.
  int samples_per_block;
  int row_size;
  /// The batch's input, if the first of these layers is the model's first. Otherwise its data is null.
  FieldView input;
  Scoring scoring;
  std::array<Part, max_layers> parts;

  [[nodiscard]] constexpr const Part& last() const { return parts[depth - 1]; }
  [[nodiscard]] constexpr int shared_floats() const { return last().weight_end() + samples_per_block * row_size; }

  template <class Block>
  KINDLING_KERNEL void operator()(Block block) const {
    samples_per_block < 4 ? run<1>(block) : run<4>(block);
  }

  template <int PerThread, class Block>
  KINDLING_KERNEL void run(Block block) const {
    const int first = block.index * samples_per_block;
    const int count = samples - first < samples_per_block ? samples - first : samples_per_block;
    float* const rows = block.shared + last().weight_end();
    block.loading_phase([&](int thread, const auto& copy) {
      for (int l = 0; l < depth; ++l) load_weights(block, parts[l], thread, copy);
      for (int own = thread / warp_size; own < samples_per_block; own += block.threads / warp_size)
        load_row(rows + own * row_size, own < count ? first + own : -1, thread % warp_size);
    });
    for (int l = 0; l < depth; ++l) {
      const Part& part = parts[l];
      const Layer& layer = part.layer;
      multiply<PerThread, false>(block, rows, count, part, [&](int own, int unit, float sum) {
        const float x = sum + block.shared[part.bias_at() + unit];
        const Ending::Result result = layer.ending(x, (first + own) * layer.output.width + unit);
        rows[own * row_size + part.output_at + unit] = layer.output.row(first + own)[unit] = result.value;
        rows[own * row_size + part.deltas_at() + unit] = result.slope;
      });
    }
    block.phase([&](int own) {
      if (own >= count) return;
      float* row = rows + own * row_size;
      scoring(
          first + own, row + last().output_at, [&](int column) { return row[last().row_end() + column]; },
          [&](int unit, float delta) {
            row[last().deltas_at() + unit] = last().layer.deltas.row(first + own)[unit] = delta;
          });
    });
    for (int l = depth - 1; l > 0; --l) {
      const int deltas_at = parts[l - 1].deltas_at();
      multiply<PerThread, true>(block, rows, count, parts[l], [&](int own, int unit, float sum) {
        parts[l].layer.input_deltas.row(first + own)[unit] = rows[own * row_size + deltas_at + unit] *= sum;
      });
    }
    if (input.data != nullptr) return;
    multiply<PerThread, true>(block, rows, count, parts[0], [&](int own, int unit, float sum) {
      parts[0].layer.input_deltas.row(first + own)[unit] *= sum;
    });
  }

  /// Calls `finish(sample in the block, unit, sum)` for the product of the rows with the weight or its transpose.
  template <int PerThread, bool IsBackward, class Block, class Finish>
  KINDLING_KERNEL void multiply(Block block, const float* rows, int count, const Part& part,
                                const Finish& finish) const {
    const int units = IsBackward ? part.layer.input.width : part.layer.output.width;
    const int length = IsBackward ? part.layer.output.width : part.layer.input.width;
    const int pitch = part.pitch();
    const float* weight = block.shared + part.weight_at;
    block.phase([&](int thread) {
      for (int item = thread; item < units * divide_up(count, PerThread); item += block.threads) {
        const int group = item < units ? 0 : item / units;
        const int unit = item - group * units;
        const float* x = rows + group * PerThread * row_size + (IsBackward ? part.deltas_at() : part.input_at);
        std::array<Floats<2>, PerThread> sums{};  // Two chains of additions, which overlap.
        KINDLING_UNROLL_SOME
        for (int k = 0; k < length; k += 4) {
          const float* w = weight + (IsBackward ? k * pitch + unit : unit * pitch + k);
          const Four factors = IsBackward ? Four{{w[0], w[pitch], w[2 * pitch], w[3 * pitch]}} : Four::load(w);
          KINDLING_UNROLL
          for (int j = 0; j < PerThread; ++j) {
            const Four values = Four::load(x + j * row_size + k);
            KINDLING_UNROLL
            for (int c = 0; c < 4; ++c) sums[j][c % 2] += factors[c] * values[c];
          }
        }
        KINDLING_UNROLL
        for (int j = 0; j < PerThread; ++j) {
          if (group * PerThread + j < count) finish(group * PerThread + j, unit, sums[j][0] + sums[j][1]);
        }
      }
    });
  }

  /// Half a warp copies a row of the weight at a time.
  template <class Block, class Copy>
  KINDLING_KERNEL static void load_weights(Block block, const Part& part, int thread, const Copy& copy) {
    constexpr int lanes = warp_size / 2;
    const Layer& layer = part.layer;
    const int inputs = layer.input.width;
    const int outputs = layer.output.width;
    for (int unit = thread / lanes; unit < padded(outputs); unit += block.threads / lanes) {
      float* to = block.shared + part.weight_at + unit * part.pitch();
      const int filled = unit < outputs ? inputs : 0;
      if (layer.is_aligned) {
        for (int i = thread % lanes * 4; i < filled; i += lanes * 4)
          copy(reinterpret_cast<Four*>(to + i), reinterpret_cast<const Four*>(layer.weight + unit * inputs + i));
      } else {
        for (int i = thread % lanes; i < filled; i += lanes) copy(to + i, layer.weight + unit * inputs + i);
      }
      for (int i = filled + thread % lanes; i < padded(inputs); i += lanes) to[i] = 0;
    }
    for (int unit = thread; unit < outputs; unit += block.threads) {
      float* to = block.shared + part.bias_at() + unit;
      layer.bias != nullptr ? copy(to, layer.bias + unit) : void(*to = 0);
    }
  }

  /// A warp fills one row. Past the batch's end, `sample` is negative and the row is all zeros.
  KINDLING_KERNEL void load_row(float* row, int sample, int lane) const {
    const Matrix& given = parts[0].layer.input;
    const int targets_at = last().row_end();
    for (int i = (sample < 0 ? 0 : given.width) + lane; i < targets_at; i += warp_size) row[i] = 0;
    if (sample < 0) return;
    const int64_t input_start = input.data != nullptr ? input.start(sample) : 0;
    const int64_t target_start = scoring.targets.field.start(sample);
    for (int i = lane; i < given.width; i += warp_size)
      row[i] = input.data != nullptr ? given.row(sample)[i] = input.number(input_start + i) : given.row(sample)[i];
    for (int i = lane; i < scoring.targets.field.width; i += warp_size)
      row[targets_at + i] = scoring.targets.take(sample, target_start, i);
  }
};

}  // namespace kindling::detail::cuda

// The kernels of a dense stack that work on each sample's row by itself.
#pragma once

#include <kindling/engine/kernels/cuda/detail/dense_layers.hpp>

namespace kindling::detail::cuda {

/// A block copies one sample's input.
struct Gather {
  FieldView from;
  Matrix to;

  template <class Block>
  KINDLING_KERNEL void operator()(Block block) const {
    block.phase([&](int thread) {
      const int64_t start = from.start(block.index);
      for (int i = thread; i < to.width; i += block.threads) to.row(block.index)[i] = from.number(start + i);
    });
  }
};

/// What a LayerNorm keeps for its backward pass.
struct NormState {
  /// It is 0 for a layer that is only an ending, and passes its input on to that.
  float epsilon;
  /// The backward pass multiplies them by the deltas, which gives the terms of the weight's gradient.
  Matrix normalized;
  float* inverse_deviations;
};

/// A block normalizes one sample. This and its backward pass need two shared floats for each thread.
struct NormForward {
  Layer layer;
  NormState state;

  template <class Block>
  KINDLING_KERNEL void operator()(Block block) const {
    const int sample = block.index;
    const int width = layer.input.width;
    const float* x = layer.input.row(sample);
    if (state.epsilon == 0) {
      return block.phase([&](int thread) {
        for (int i = thread; i < width; i += block.threads) layer.finish(sample, i, x[i]);
      });
    }
    const auto size = static_cast<float>(width);
    float* sum = block.shared;
    float* squares = block.shared + block.threads;
    const auto centered = [&](int i) { return x[i] - *sum / size; };
    sum_in_block(block, sum, width, [&](int i) { return x[i]; });
    sum_in_block(block, squares, width, [&](int i) { return centered(i) * centered(i); });
    block.phase([&](int thread) {
      const float inverse_deviation = 1 / sqrtf(*squares / size + state.epsilon);
      if (thread == 0) state.inverse_deviations[sample] = inverse_deviation;
      for (int i = thread; i < width; i += block.threads) {
        const float normalized = state.normalized.row(sample)[i] = centered(i) * inverse_deviation;
        const float scaled = layer.weight != nullptr ? normalized * layer.weight[i] : normalized;
        layer.finish(sample, i, layer.bias != nullptr ? scaled + layer.bias[i] : scaled);
      }
    });
  }
};

struct NormBackward {
  Layer layer;
  NormState state;

  template <class Block>
  KINDLING_KERNEL void operator()(Block block) const {
    const int sample = block.index;
    const int width = layer.input.width;
    const float* deltas = layer.deltas.row(sample);
    float* input_deltas = layer.input_deltas.row(sample);
    if (state.epsilon == 0) {
      return block.phase([&](int thread) {
        for (int i = thread; i < width; i += block.threads) input_deltas[i] *= deltas[i];
      });
    }
    float* normalized = state.normalized.row(sample);
    float* sum = block.shared;
    float* along = block.shared + block.threads;
    const auto weighted = [&](int i) { return layer.weight != nullptr ? deltas[i] * layer.weight[i] : deltas[i]; };
    sum_in_block(block, sum, width, weighted);
    sum_in_block(block, along, width, [&](int i) { return weighted(i) * normalized[i]; });
    block.phase([&](int thread) {
      for (int i = thread; i < width; i += block.threads) {
        const float common = (*sum + normalized[i] * *along) / static_cast<float>(width);
        input_deltas[i] *= (weighted(i) - common) * state.inverse_deviations[sample];
        normalized[i] *= deltas[i];
      }
    });
  }
};

/// A thread scores one sample. It is for a last layer that is too large for a Tail.
struct Score {
  Layer last;
  Scoring scoring;
  int samples;

  template <class Block>
  KINDLING_KERNEL void operator()(Block block) const {
    block.phase([&](int thread) {
      const int sample = block.index * block.threads + thread;
      if (sample >= samples) return;
      const int64_t start = scoring.targets.field.start(sample);
      scoring(
          sample, last.output.row(sample), [&](int column) { return scoring.targets.take(sample, start, column); },
          [&](int unit, float delta) { last.deltas.row(sample)[unit] = delta; });
    });
  }
};

}  // namespace kindling::detail::cuda

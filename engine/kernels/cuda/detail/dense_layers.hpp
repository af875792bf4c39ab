// The layers of a dense stack, as its kernels see them.
#pragma once

#include <kindling/engine/base/activation.hpp>
#include <kindling/engine/kernels/cuda/detail/step_kernels.hpp>

namespace kindling::detail::cuda {

/// The most layers that one launch is told of.
inline constexpr int max_layers = 16;

/// A row of floats for each sample. Rows are padded to a multiple of four, and the padding holds anything.
struct Matrix {
  float* data;
  int width;

  [[nodiscard]] KINDLING_KERNEL float* row(int sample) const { return data + sample * padded(width); }
};

/// The activation and then the dropout that follow a layer. Either may be absent.
struct Ending {
  struct Result {
    float value;
    float slope;
  };

  bool has_activation;
  Activation activation;
  /// `[samples, width]` factors, or null.
  const float* mask;

  /// `at` is the value's place in the mask.
  KINDLING_KERNEL Result operator()(float x, int at) const {
    const Result result = has_activation ? activate(x) : Result{x, 1};
    return mask != nullptr ? Result{result.value * mask[at], result.slope * mask[at]} : result;
  }

  [[nodiscard]] KINDLING_KERNEL Result activate(float x) const {
    if (activation == Activation::relu) return x <= 0 ? Result{0, 0} : Result{x, 1};  // A NaN stays one.
    if (activation == Activation::tanh) {
      const float y = tanhf(x);
      return {y, 1 - y * y};
    }
    if (activation == Activation::gelu) {
      constexpr float root_of_half = 0.70710678F;
      constexpr float normal_peak = 0.39894228F;
      const float below = 0.5F * (1 + erff(x * root_of_half));
      return {x * below, below + x * normal_peak * expf(-0.5F * x * x)};
    }
    const float y = 1 / (1 + expf(-x));
    return activation == Activation::sigmoid ? Result{y, y * (1 - y)} : Result{x * y, y * (1 + x * (1 - y))};
  }
};

/// A linear layer or a LayerNorm, with its ending.
struct Layer {
  /// A linear layer's weight is `[outputs, inputs]`. Any other of these may be null.
  const float* weight;
  const float* bias;
  /// Whether the weight's rows can be loaded four floats at a time.
  bool is_aligned;
  Ending ending;
  Matrix input;
  Matrix output;
  /// The forward pass leaves the ending's slopes here. The backward pass multiplies them by the gradient of the output,
  /// which gives the gradient before the ending.
  Matrix deltas;
  /// The deltas of the layer before, which the first layer lacks.
  Matrix input_deltas;

  /// Applies the ending, and keeps its results.
  KINDLING_KERNEL void finish(int sample, int unit, float x) const {
    const Ending::Result result = ending(x, sample * output.width + unit);
    output.row(sample)[unit] = result.value;
    deltas.row(sample)[unit] = result.slope;
  }
};

/// Scores the last layer's outputs.
struct Scoring {
  LossKind kind;
  int outputs;
  Targets targets;
  /// `[samples, outputs]` with no padding, and each sample's summed loss.
  float* predictions;
  float* losses;
  /// It is set if a label is no class.
  int* fault;

  /// Scores one sample. `target(column)` gives its targets, and `keep(unit, delta)` takes the loss's derivatives.
  template <class Target, class Keep>
  KINDLING_KERNEL void operator()(int sample, const float* y, const Target& target, const Keep& keep) const {
    for (int n = 0; n < outputs; ++n) predictions[sample * outputs + n] = y[n];
    if (kind == LossKind::cross_entropy) {
      losses[sample] = cross_entropy(y, target(0), keep);
      return;
    }
    float loss = 0;
    for (int n = 0; n < outputs; ++n) {
      const LossTerm term = loss_term(kind, y[n], target(n));
      loss += term.value;
      keep(n, term.slope);
    }
    losses[sample] = loss;
  }

  template <class Keep>
  KINDLING_KERNEL float cross_entropy(const float* y, float given, const Keep& keep) const {
    if (given < 0 || given >= static_cast<float>(outputs)) {
      if (given != ignored_label) *fault = 1;
      for (int n = 0; n < outputs; ++n) keep(n, 0);
      return 0;
    }
    const int label = static_cast<int>(given);
    float top = y[0];
    for (int n = 1; n < outputs; ++n) top = fmaxf(top, y[n]);
    float total = 0;
    for (int n = 0; n < outputs; ++n) total += expf(y[n] - top);
    for (int n = 0; n < outputs; ++n) keep(n, expf(y[n] - top) / total - (n == label ? 1.0F : 0.0F));
    return logf(total) - (y[label] - top);
  }
};

}  // namespace kindling::detail::cuda

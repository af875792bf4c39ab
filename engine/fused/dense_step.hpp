#pragma once

#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include <kindling/engine/base/activation.hpp>
#include <kindling/engine/fused/fused_step.hpp>

namespace kindling {

/// LayerNorm over a layer's outputs. Its weight and its bias may be undefined.
struct DenseNorm {
  at::Tensor weight{};
  at::Tensor bias{};
  double epsilon = 1e-5;
};

/// Dropout, with the masks that `at::dropout` would draw.
struct DenseDropout {
  /// The dropout probability. It is called at each step, and must return 0 in evaluation mode.
  std::function<double()> probability;
};

struct DenseLayer {
  /// `[outputs, inputs]`.
  at::Tensor weight;
  /// May be undefined.
  at::Tensor bias{};
  /// The last layer has none.
  std::optional<Activation> activation{};
  /// What follows the activation, in order. The last layer has none of these either.
  std::vector<std::variant<Activation, DenseNorm, DenseDropout>> stages{};
};

struct DenseStack {
  std::vector<DenseLayer> layers;
  /// Whether a sample of any shape is flattened first.
  bool flattens = false;
};

/// The fused step for a stack of dense layers, on the CPU or a CUDA GPU, and on the layers' own tensors. Throws
/// NotFused where it does not apply.
[[nodiscard]] std::unique_ptr<FusedStep> dense_step(DenseStack stack, const LossFunction& loss, Update& update);

}  // namespace kindling

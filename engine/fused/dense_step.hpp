#pragma once

#include <optional>
#include <vector>

#include <kindling/engine/fused/activation.hpp>
#include <kindling/engine/fused/fused_step.hpp>

namespace kindling {

struct DenseLayer {
  /// `[outputs, inputs]`.
  at::Tensor weight;
  /// May be undefined.
  at::Tensor bias{};
  /// The last layer has none.
  std::optional<Activation> activation{};
};

struct DenseStack {
  std::vector<DenseLayer> layers;
  /// Whether a sample of any shape is flattened first.
  bool flattens = false;
};

/// The fused CPU step for a stack of dense layers, on the layers' own tensors. Throws NotFused where it does not apply.
[[nodiscard]] std::unique_ptr<FusedStep> dense_step(DenseStack stack, const LossFunction& loss, Update& update);

}  // namespace kindling

#pragma once

#include <functional>
#include <vector>

#include <kindling/engine/fused/fused_step.hpp>

namespace kindling::detail {

/// Adam moves every parameter by about the learning rate. So each one is stored divided by a gain, and is multiplied by
/// it when it is used. Then one ordinary rate suits them all.
struct GainedWeight {
  at::Tensor stored{};
  double gain = 1;
};

/// The random numbers of one training step, which all members share. Each has a column for each sample.
struct TabularNoise {
  /// A row of uniform numbers for each column of categories.
  at::Tensor hiding;
  /// For each hidden layer, a row of dropout's factors for each unit. It is empty without dropout.
  std::vector<at::Tensor> dropout;
};

/// The tensors of `tabular`. Each weight is a run of equal parts, one for each member that has its own. Those of a kind
/// of input that the table lacks are undefined.
struct TabularParts {
  static constexpr int64_t wave_mixtures = 3;
  static constexpr int64_t category_width = 8;

  [[nodiscard]] int64_t inputs() const {
    return (number_columns.defined() ? number_columns.numel() : 0) +
           (category_columns.defined() ? category_columns.numel() : 0);
  }

  /// For each member: a further factor of all its gains. It is undefined if they share their embeddings.
  at::Tensor paces;

  at::Tensor number_columns;
  GainedWeight frequencies;
  GainedWeight phases;
  GainedWeight mixtures;

  at::Tensor category_columns;
  /// For each column: its first and last row of `categories`.
  at::Tensor first_ids;
  at::Tensor last_ids;
  /// For each id: the probability that a training row shows it.
  at::Tensor chances;
  GainedWeight categories;

  /// A factor for each member and embedded input, by which it can learn to pass over one.
  GainedWeight scales;
  /// For each layer: `[members, inputs, outputs]` and `[members, 1, outputs]`.
  std::vector<GainedWeight> weights;
  std::vector<GainedWeight> biases;
};

template <class Parts, class Visit>
void for_each_weight_in(Parts& parts, Visit visit) {
  for (auto* weight : {&parts.frequencies, &parts.phases, &parts.mixtures, &parts.categories, &parts.scales})
    visit(*weight);
  for (auto& weight : parts.weights) visit(weight);
  for (auto& bias : parts.biases) visit(bias);
}

/// The step on the CPU, for members with embeddings of their own. `draw` gives nothing unless the model is training.
std::unique_ptr<FusedStep> tabular_step(TabularParts parts,
                                        std::function<std::optional<TabularNoise>(int64_t samples)> draw,
                                        const LossFunction& loss, Update& update);

/// The mean of such members' outputs for these rows, by the step's kernels. It is undefined if those are off or
/// cannot take the tensors, or if autograd or autocast must see the model's operators.
at::Tensor tabular_prediction(const TabularParts& parts, const at::Tensor& input);

}  // namespace kindling::detail

// Which kernels a dense stack's step launches. All of it follows from the shapes, so a step is repeatable.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include <kindling/engine/kernels/cuda/detail/launch.hpp>

namespace kindling::detail::cuda {

/// One batch's way through a dense stack.
struct DenseJob {
  struct Part {
    Layer layer;
    /// A linear layer has none.
    std::optional<NormState> norm;
    /// The gradient is null for one that does not exist.
    UpdateWeights::Parameter weight;
    UpdateWeights::Parameter bias;
  };

  /// The first and the last are linear layers.
  std::vector<Part> parts;
  int samples;
  FieldView input;
  Scoring scoring;
  Prepare prepare;
  float* mean_loss;
  bool accumulates;
};

/// In a Tail one thread scores a whole sample, and so the loss's time grows with this.
inline constexpr int max_tail_outputs = 64;

using Launches = std::vector<std::pair<Kernel, Grid>>;

Launches launches_for(const DenseJob& job, int max_shared_floats);

}  // namespace kindling::detail::cuda

#pragma once

#include <kindling/engine/step/steps.hpp>

namespace kindling {

struct TruncatedOptions {
  /// The time steps in one piece. The gradient flows back through no more than these.
  int64_t length = 0;
  /// The dimension of time. The samples are in dimension 0.
  int64_t dimension = 1;
  UpdateOptions update{};
};

/// Truncated backpropagation through time. It cuts a batch of sequences into pieces, and takes an update for each.
///
/// The model's `forward` takes a Batch and returns an Output. Each output but "prediction" and "loss" is a part of its
/// state, which the next piece's batch has under the same name. The first piece has none. The step's output has
/// "loss", the mean over the time steps.
class TruncatedStep {
 public:
  /// With a null `loss`, it takes the one that the model returns.
  TruncatedStep(Model model, OptimizerRef optimizer, LossFunction loss, const TruncatedOptions& options);

  /// Tracks the model and the optimizer, and attaches the Update.
  void attach(Engine& engine);
  Output operator()(const Batch& batch) const;

 private:
  [[nodiscard]] Batch piece_of(const Batch& batch, int64_t first, int64_t count) const;

  detail::ForwardPass forward_;
  std::shared_ptr<Update> update_;
  TruncatedOptions options_;
};

}  // namespace kindling

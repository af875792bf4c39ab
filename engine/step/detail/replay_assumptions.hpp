#pragma once

#include <kindling/engine/engine.hpp>
#include <kindling/engine/step/detail/fixed_model.hpp>

namespace kindling::detail {

/// What a recording takes for granted, and a handler may change: which weights train or have hooks, where they are, the
/// modules' modes, the stock layers' options, and which metrics and other parts the engine has.
class ReplayAssumptions {
 public:
  ReplayAssumptions(const Engine& engine, const std::optional<Model>& model);

  [[nodiscard]] bool hold() const;
  /// A step that ran eagerly leaves gradients of its own, but a replay writes to those of the recording.
  void keep_gradients();
  void forget_gradients();
  void restore_gradients() const;

 private:
  struct Weight {
    at::Tensor tensor;
    const void* address;
    bool trains;
    bool has_hooks;
    at::Tensor gradient{};
  };

  const EngineParts& parts_;
  ModuleModes modes_;
  LayerSettings layers_;
  std::vector<Weight> weights_;
  std::vector<Replayable*> replayables_;
  /// Held, so that the accumulators that a graph writes to outlive it.
  std::vector<MetricSet::Entry> metrics_;
};

}  // namespace kindling::detail

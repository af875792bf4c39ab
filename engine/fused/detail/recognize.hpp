#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include <kindling/engine/base/model.hpp>
#include <kindling/engine/fused/fused_step.hpp>

namespace kindling::detail {

/// Leaves a batch to autograd once an assumption has ceased to hold.
class ConditionalStep final : public FusedStep {
 public:
  /// What was found when the step was chosen, and a handler may change afterwards.
  using Assumptions = std::vector<std::function<bool()>>;

  ConditionalStep(std::unique_ptr<FusedStep> step, Assumptions assumptions)
      : step_(std::move(step)), assumptions_(std::move(assumptions)) {}

  std::optional<Output> operator()(const Batch& batch) override { return applies() ? (*step_)(batch) : std::nullopt; }
  [[nodiscard]] bool pays_off() const override { return step_->pays_off(); }
  [[nodiscard]] bool applies() const {
    return std::ranges::all_of(assumptions_, [](const auto& holds) { return holds(); });
  }
  [[nodiscard]] FusedStep& inner() const { return *step_; }

 private:
  std::unique_ptr<FusedStep> step_;
  Assumptions assumptions_;
};

/// The step that the model offers, or for a Sequential of dense layers `dense_step`. Otherwise it throws NotFused.
std::unique_ptr<ConditionalStep> fused_step_for(const Model& model, const LossFunction& loss, Update& update);

/// Whether the model offers a fused step that is the user's own. Such a step may take its tensors to be on the CPU.
[[nodiscard]] bool offers_users_step(const Model& model);

}  // namespace kindling::detail

#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include <kindling/engine/base/detail/assumptions.hpp>
#include <kindling/engine/base/model.hpp>
#include <kindling/engine/fused/fused_step.hpp>

namespace kindling::detail {

/// Leaves a batch to autograd once an assumption has ceased to hold.
class ConditionalStep final : public FusedStep {
 public:
  ConditionalStep(std::unique_ptr<FusedStep> step, Assumptions assumptions)
      : step_(std::move(step)), assumptions_(std::move(assumptions)) {}

  std::optional<Output> operator()(const Batch& batch) override { return applies() ? (*step_)(batch) : std::nullopt; }
  [[nodiscard]] bool pays_off() const override { return step_->pays_off(); }
  [[nodiscard]] bool applies() const { return assumptions_.hold(); }
  [[nodiscard]] FusedStep& inner() const { return *step_; }

 private:
  std::unique_ptr<FusedStep> step_;
  Assumptions assumptions_;
};

/// The step that the model offers, or for a Sequential of dense layers `dense_step`. Otherwise it throws NotFused.
std::unique_ptr<ConditionalStep> fused_step_for(const Model& model, const LossFunction& loss, Update& update);

}  // namespace kindling::detail

#pragma once

#include <memory>

#include <kindling/engine/fused/fused_step.hpp>
#include <kindling/engine/step/detail/step_runner.hpp>

namespace kindling::detail {

/// Hands each batch to a FusedStep, and declines those that it does not take.
class FusedRunner final : public StepRunner {
 public:
  explicit FusedRunner(std::unique_ptr<FusedStep> step) : step_(std::move(step)) {}

  [[nodiscard]] std::optional<Output> run(const Batch& batch) override {
    std::optional<Output> output = (*step_)(batch);
    has_declined_ = !output;
    return output;
  }
  [[nodiscard]] const StepReport& report() const override { return has_declined_ ? declined_ : taken_; }

 private:
  std::unique_ptr<FusedStep> step_;
  StepReport taken_{StepPath::fused};
  StepReport declined_{
      StepPath::eager,
      "the fused step does not apply: it cannot take the batch's dtypes, shapes or labels, or the model has changed"};
  bool has_declined_ = false;
};

}  // namespace kindling::detail

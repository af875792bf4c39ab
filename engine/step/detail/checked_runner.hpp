#pragma once

#include <memory>

#include <kindling/engine/step/detail/choice.hpp>
#include <kindling/engine/step/detail/first_batch_check.hpp>
#include <kindling/engine/step/detail/step_runner.hpp>

namespace kindling::detail {

/// Runs a fused step on a device or a compiled step, once its first batch has agreed with autograd. On a device that
/// step, or the eager one for a batch that it declines, is replayed together with the metrics. It takes every batch.
class CheckedRunner final : public StepRunner {
 public:
  using Check = std::function<BatchCheck(const Batch&)>;

  /// Where no replay is possible, the step's kernels are launched each time.
  CheckedRunner(Engine& engine, const StepChoice& choice, const StepRequest& request, std::shared_ptr<StepRunner> step,
                Check check);

  [[nodiscard]] std::optional<Output> run(const Batch& batch) override;
  [[nodiscard]] const StepReport& report() const override;

 private:
  class CheckedStep;

  std::shared_ptr<StepRunner> checked_;
  /// It may be null.
  std::unique_ptr<StepRunner> replay_;
};

}  // namespace kindling::detail

#pragma once

#include <memory>

#include <kindling/engine/step/detail/choice.hpp>
#include <kindling/engine/step/detail/step_runner.hpp>

namespace kindling::detail {

/// Runs a fused step on a device, once its first batch has agreed with autograd. That step, or the eager one for a
/// batch that it declines, is replayed together with the metrics. It takes every batch.
class DeviceFusedRunner final : public StepRunner {
 public:
  /// The choice must hold a DeviceStep. Where no replay is possible, its kernels are launched each time.
  DeviceFusedRunner(Engine& engine, StepChoice choice, const StepRequest& request);

  [[nodiscard]] std::optional<Output> run(const Batch& batch) override;
  [[nodiscard]] const StepReport& report() const override;

  /// Whether the model is still the one that the step was made for.
  [[nodiscard]] bool still_applies() const;
  /// Waits for the device, and throws if the last steps have found bad input. `run` throws for the earlier ones.
  void wait_for_faults() const;

 private:
  class CheckedStep;

  std::shared_ptr<CheckedStep> checked_;
  /// It may be null.
  std::unique_ptr<StepRunner> replay_;
};

}  // namespace kindling::detail

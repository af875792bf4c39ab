#pragma once

#include <kindling/engine/fused/cuda/detail/device_step.hpp>
#include <kindling/engine/step/detail/checked_runner.hpp>

namespace kindling::detail {

/// A CheckedRunner of a fused step on a device, which also reports the bad input that its kernels have found.
class DeviceFusedRunner final : public StepRunner {
 public:
  /// The choice must hold a DeviceStep.
  DeviceFusedRunner(Engine& engine, StepChoice choice, const StepRequest& request);

  [[nodiscard]] std::optional<Output> run(const Batch& batch) override;
  [[nodiscard]] const StepReport& report() const override { return runner_.report(); }

  /// Whether the model is still the one that the step was made for.
  [[nodiscard]] bool still_applies() const;
  /// Waits for the device, and throws if the last steps have found bad input. `run` throws for the earlier ones.
  void wait_for_faults() const;

 private:
  [[nodiscard]] BatchCheck check(const Batch& batch) const;

  const ConditionalStep& conditional_;
  cuda::DeviceStep& step_;
  std::function<Output(const Batch&)> forward_;
  /// It owns the step.
  CheckedRunner runner_;
};

}  // namespace kindling::detail

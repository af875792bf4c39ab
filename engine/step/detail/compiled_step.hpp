#pragma once

#include <memory>

#include <kindling/engine/step/detail/compiled_passes.hpp>
#include <kindling/engine/step/detail/first_batch_check.hpp>
#include <kindling/engine/step/detail/step_runner.hpp>
#include <kindling/engine/step/steps.hpp>

namespace kindling::detail {

/// The supervised step on compiled passes. It declines the batches that they are not right for.
class CompiledStep final : public StepRunner {
 public:
  CompiledStep(std::shared_ptr<CompiledPasses> passes, std::shared_ptr<const ForwardPass> forward, Update& update)
      : passes_(std::move(passes)), forward_(std::move(forward)), update_(update) {}

  /// Null unless the model has compiled passes.
  [[nodiscard]] static std::shared_ptr<CompiledStep> of(const std::shared_ptr<const ForwardPass>& forward,
                                                        Update& update);

  [[nodiscard]] std::optional<Output> run(const Batch& batch) override;
  [[nodiscard]] const StepReport& report() const override { return report_; }

  /// Compares the passes with the model's own on that batch.
  [[nodiscard]] BatchCheck check(const Batch& batch);

 private:
  [[nodiscard]] bool takes(const Batch& batch);
  [[nodiscard]] Trial compiled_trial(const Batch& batch) const;
  [[nodiscard]] Trial interpreted_trial(const Batch& batch, Precision precision) const;
  /// Adds the model's state to the trial's result, and puts it back as it was.
  [[nodiscard]] Trial with_state_kept(c10::function_ref<Trial()> take) const;

  std::shared_ptr<CompiledPasses> passes_;
  std::shared_ptr<const ForwardPass> forward_;
  Update& update_;
  StepReport report_{StepPath::eager};
  int64_t most_rows_ = 0;
  bool has_warned_ = false;
};

}  // namespace kindling::detail

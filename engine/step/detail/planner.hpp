#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <kindling/engine/step/detail/choice.hpp>
#include <kindling/engine/step/detail/step_runner.hpp>

namespace kindling::detail {

class DeviceFusedRunner;

/// Runs a step in the way that `choose_step` decides. A batch that the chosen runner
/// declines runs eagerly, unless the fused step was asked for by name and has yet to take any.
class StepPlanner {
 public:
  StepPlanner() = default;
  StepPlanner(StepPlanner&&) = default;
  StepPlanner& operator=(StepPlanner&&) = default;

  /// Chooses anew, and returns the choice. A replay has yet to pass its warm-up, and keeps a recording that it has.
  StepReport plan(Engine& engine, const StepRequest& request);
  Output run(const Batch& batch);
  /// Tells the engine how the step is being run, if that has changed since the plan was made or last told. `run` does
  /// so too.
  void tell_engine();
  /// Throws if a device has found bad input in the last steps.
  void end_run() const;

 private:
  [[nodiscard]] std::shared_ptr<StepRunner> fused_runner(StepChoice& choice, const StepRequest& request);

  Engine* engine_ = nullptr;
  std::shared_ptr<StepRunner> eager_;
  /// Null if the plan is to run eagerly.
  std::shared_ptr<StepRunner> faster_;
  std::shared_ptr<StepRunner> replay_;
  std::shared_ptr<DeviceFusedRunner> device_fused_;
  std::shared_ptr<StepRunner> compiled_;
  /// What those three were told of the step. A gradient hook that is added between two runs changes it.
  bool is_replay_fixed_ = false;
  /// Whether it is an error if the faster runner declines a batch before it has ever taken one.
  bool must_take_first_ = false;
  bool is_wrapped_ = false;
  bool has_taken_any_ = false;
  std::optional<StepReport> reported_;
};

}  // namespace kindling::detail

#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <kindling/engine/step/detail/replay_options.hpp>
#include <kindling/engine/step/detail/step_runner.hpp>

namespace kindling {
class Engine;
}  // namespace kindling

namespace kindling::detail {

class ConditionalStep;
class DeviceFusedRunner;

/// A step, and what a StepPlanner may know of it.
struct StepRequest {
  /// The step's own code.
  std::function<Output(const Batch&)> step;
  /// Naming a path that cannot apply is an error.
  StepPath path = StepPath::automatic;
  /// Under `automatic`, the path to try instead of the fastest, such as the one that a resumed run began with.
  StepPath preferred = StepPath::automatic;
  /// Where the weights are. If that is not known, a replay is tried, and the first batch tells.
  std::optional<at::Device> device{};
  /// Makes the fused step, or throws NotFused. It is null for a step that has none.
  std::function<std::unique_ptr<ConditionalStep>()> make_fused{};
  /// The step without its backward pass and update. A fused step on a device is checked against it.
  std::function<Output(const Batch&)> forward{};
  /// The samples of a batch on one rank, by which a fused step on a device may or may not pay off.
  int64_t samples = 0;
  ReplayOptions replay{};
};

/// Chooses how a step runs, from shapes and never from timing, and runs it in that way. A batch that the chosen runner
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
  [[nodiscard]] std::shared_ptr<StepRunner> runner_for(std::unique_ptr<ConditionalStep> step,
                                                       const StepRequest& request);

  Engine* engine_ = nullptr;
  std::shared_ptr<StepRunner> eager_;
  /// Null if the plan is to run eagerly.
  std::shared_ptr<StepRunner> faster_;
  std::shared_ptr<StepRunner> replay_;
  std::shared_ptr<DeviceFusedRunner> device_fused_;
  /// What those two were told of the step. A gradient hook that is added between two runs changes it.
  bool is_replay_fixed_ = false;
  /// Whether it is an error if the faster runner declines a batch before it has ever taken one.
  bool must_take_first_ = false;
  /// Whether the step is inside a CapturedStep, whose planner reports for it.
  bool is_wrapped_ = false;
  bool has_taken_any_ = false;
  std::optional<StepReport> reported_;
};

}  // namespace kindling::detail

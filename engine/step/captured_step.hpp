#pragma once

#include <memory>

#include <kindling/engine/detail/callables.hpp>
#include <kindling/engine/step/detail/planner.hpp>

namespace kindling {

struct CaptureOptions {
  /// Whether a step that cannot be replayed is an error. Otherwise it runs as it is, with a warning.
  bool required = false;
  /// If false, it is replayed only on a GPU.
  bool on_cpu = true;
  /// As `EngineOptions::exact`, for this step.
  bool exact = false;
};

/// A step of the user's that is recorded and then replayed: as a CUDA graph on a GPU, and as kernel calls on the CPU.
///
/// Its C++ code runs only for a warm-up and once in each epoch. So it must do the same tensor work at each step of an
/// epoch, and keep what changes in tensors, in place. `Engine::step_report` tells how it went. docs/replay.md has more.
template <class Step>
class CapturedStep {
 public:
  explicit CapturedStep(Step step, const CaptureOptions& options = {})
      : step_(std::make_unique<Step>(std::move(step))), options_(options) {}

  void attach(Engine& engine) {
    if constexpr (requires { step_->attach(engine); }) step_->attach(engine);
  }

  Output operator()(Engine& engine, const Batch& batch) {
    if (!engine_ || &*engine_ != &engine) {
      planner_ = {};
      const auto call = [&engine, &step = *step_](const Batch& given) {
        Output output;
        detail::call_step(step, engine, given, output);
        return output;
      };
      planner_.plan(engine, {.kind = detail::StepRequest::Kind::users,
                             .step = call,
                             .path = options_.required ? StepPath::graph : StepPath::automatic,
                             .replays_on_cpu = options_.on_cpu,
                             .is_exact = options_.exact});
      engine_ = {engine, "the engine"};
    }
    return planner_.run(batch);
  }

 private:
  /// Its address stays when this object moves.
  std::unique_ptr<Step> step_;
  CaptureOptions options_;
  /// The one that the plan is for.
  detail::Ref<Engine> engine_;
  detail::StepPlanner planner_;
};

}  // namespace kindling

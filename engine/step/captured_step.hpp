#pragma once

#include <memory>

#include <kindling/engine/detail/callables.hpp>
#include <kindling/engine/step/detail/planner.hpp>

namespace kindling {

struct CaptureOptions {
  /// Whether a step that cannot be captured is an error. Otherwise it runs as it is, with a warning on a GPU.
  bool required = false;
};

/// A step of the user's that is replayed as a CUDA graph, together with the gather and the metrics' updates.
///
/// Its C++ code does not run at a replay. So it must do nothing but tensor work that is the same at each step, and keep
/// what changes in tensors, in place. A short batch runs as it is. `Engine::step_report` tells how it went.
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
      planner_.plan(&engine, {call, options_.required ? StepPath::graph : StepPath::automatic});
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

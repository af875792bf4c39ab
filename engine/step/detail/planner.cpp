#include <kindling/engine/step/detail/planner.hpp>

#include <kindling/engine/engine.hpp>
#include <kindling/engine/fused/cuda/detail/device_step.hpp>
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>
#include <kindling/engine/step/detail/compiled_step.hpp>
#include <kindling/engine/step/detail/device_fused_runner.hpp>
#include <kindling/engine/step/detail/eager_runner.hpp>
#include <kindling/engine/step/detail/fused_runner.hpp>
#include <kindling/engine/step/detail/replay_runner.hpp>

namespace kindling::detail {
namespace {

std::function<Output(const Batch&)> without_own_kernels(std::function<Output(const Batch&)> step) {
  return [step = std::move(step)](const Batch& batch) {
    const OwnKernels off(false);
    return step(batch);
  };
}

}  // namespace

StepReport StepPlanner::plan(Engine& engine, const StepRequest& request) {
  StepChoice choice = choose_step(engine, request);
  const StepReport report = choice.report;
  is_wrapped_ = choice.is_wrapped;
  engine_ = &engine;
  eager_ =
      std::make_shared<EagerRunner>(request.is_exact ? without_own_kernels(request.step) : request.step, report.reason);
  if (std::exchange(is_replay_fixed_, request.is_fixed) != request.is_fixed) {
    replay_.reset();
    device_fused_.reset();
    compiled_.reset();
  }
  if (!choice.fused || cuda::device_step_in(*choice.fused) == nullptr) device_fused_.reset();
  faster_ = choice.fused ? fused_runner(choice, request) : nullptr;
  if (report.path != StepPath::compiled) {
    compiled_.reset();
  } else if (!compiled_) {
    compiled_ = std::make_shared<CheckedRunner>(engine, choice, request, request.compiled,
                                                std::bind_front(&CompiledStep::check, request.compiled));
  }
  if (compiled_) faster_ = compiled_;
  must_take_first_ = request.path == StepPath::fused;
  reported_.reset();
  if (report.path != StepPath::graph) {
    replay_.reset();
    return report;
  }
  if (!replay_) replay_ = std::make_shared<ReplayRunner>(engine, eager_, choice.replay, report.reason);
  faster_ = replay_;
  // A resumed run keeps its saved report through the warm-up.
  if (engine.state().global_step > 1 && replay_->is_valid() && replay_->report().path != StepPath::graph)
    reported_ = replay_->report();
  return report;
}

std::shared_ptr<StepRunner> StepPlanner::fused_runner(StepChoice& choice, const StepRequest& request) {
  if (cuda::device_step_in(*choice.fused) == nullptr) return std::make_shared<FusedRunner>(std::move(choice.fused));
  // A later run keeps the checked step and its recordings, unless the model has changed.
  if (!device_fused_ || !device_fused_->still_applies())
    device_fused_ = std::make_shared<DeviceFusedRunner>(*engine_, std::move(choice), request);
  return device_fused_;
}

void StepPlanner::end_run() const {
  if (device_fused_) device_fused_->wait_for_faults();
}

Output StepPlanner::run(const Batch& batch) {
  if (faster_ && faster_->is_valid()) {
    std::optional<Output> output = faster_->run(batch);
    has_taken_any_ = has_taken_any_ || output.has_value();
    if (must_take_first_ && !has_taken_any_) throw InputError(faster_->report().reason);
    tell_engine();
    if (output) return std::move(*output);
  }
  return eager_->run(batch).value();
}

void StepPlanner::tell_engine() {
  const StepReport& report = (faster_ ? faster_ : eager_)->report();
  if (is_wrapped_) return;
  if (reported_ && reported_->path == report.path && reported_->reason == report.reason) return;
  engine_->set_step_report(report);
  reported_ = report;
}

}  // namespace kindling::detail

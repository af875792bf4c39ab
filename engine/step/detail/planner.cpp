#include <kindling/engine/step/detail/planner.hpp>

#include <kindling/engine/engine.hpp>
#include <kindling/engine/fused/cuda/detail/device_step.hpp>
#include <kindling/engine/fused/detail/recognize.hpp>
#include <kindling/engine/step/detail/cpu/own_rounding.hpp>
#include <kindling/engine/step/detail/device_fused_runner.hpp>
#include <kindling/engine/step/detail/eager_runner.hpp>
#include <kindling/engine/step/detail/fixed_model.hpp>
#include <kindling/engine/step/detail/fused_runner.hpp>
#include <kindling/engine/step/detail/replay_runner.hpp>

namespace kindling::detail {
namespace {

struct Choice {
  StepPath path = StepPath::eager;
  /// Why no faster path is taken.
  std::string reason{};
  std::unique_ptr<ConditionalStep> fused{};
};

Choice choose_fused(const StepRequest& request, bool must_pay_off) {
  const std::string refusal = "the fused step does not apply: ";
  try {
    auto step = request.make_fused();
    if (must_pay_off && !step->pays_off()) return {StepPath::eager, refusal + "the model is too large to gain from it"};
    return {StepPath::fused, {}, std::move(step)};
  } catch (const NotFused& cause) {
    const bool replays = request.path == StepPath::automatic && !is_large(request.replay.model.value());
    return {replays ? StepPath::graph : StepPath::eager, refusal + cause.what()};
  }
}

// A graph is the usual way on a device, and needs no reason.
Choice choose_for_device(const StepRequest& request, bool must_pay_off) {
  if (!request.make_fused || offers_users_step(request.replay.model.value())) return {StepPath::graph};
  Choice choice = choose_fused(request, /*must_pay_off=*/false);
  const cuda::DeviceStep* step = choice.fused ? cuda::device_step_in(*choice.fused) : nullptr;
  if (step == nullptr || (must_pay_off && !step->pays_off_at(request.samples))) return {StepPath::graph};
  return choice;
}

Choice choose_path(const StepRequest& request) {
  if (request.path == StepPath::fused) return choose_fused(request, /*must_pay_off=*/false);
  const StepPath wanted = request.path == StepPath::automatic ? request.preferred : request.path;
  if (wanted == StepPath::eager || wanted == StepPath::graph) return {wanted};
  const bool must_pay_off = wanted != StepPath::fused;
  if (!request.device || !request.device->is_cpu()) return choose_for_device(request, must_pay_off);
  return request.make_fused ? choose_fused(request, must_pay_off) : Choice();
}

// A replay would miss a branch that the user's code takes on the host, so such code is replayed only when asked for.
bool may_replay(const StepRequest& request) {
  return request.replay.is_fixed || request.replay.wraps_step || request.path == StepPath::graph ||
         request.preferred == StepPath::graph;
}

// An inexact replay rounds in its own way. The steps that it leaves to the step's code must round in the same way, or
// else a resumed run, which warms up anew, would differ from an unbroken one.
std::function<Output(const Batch&)> rounding_as_replayed(std::function<Output(const Batch&)> step) {
  return [step = std::move(step)](const Batch& batch) {
    Output output;
    with_own_kernels([&] { output = step(batch); });
    return output;
  };
}

}  // namespace

StepReport StepPlanner::plan(Engine& engine, const StepRequest& request) {
  is_wrapped_ = parts_of(engine).is_step_recorded && !request.replay.wraps_step;
  Choice choice = is_wrapped_ && request.path != StepPath::fused ? Choice() : choose_path(request);
  if (choice.path == StepPath::graph && request.device) {
    if (const auto obstacle = ReplayRunner::obstacle(engine, *request.device, request.replay))
      choice = {StepPath::eager, choice.reason.empty() ? *obstacle : choice.reason};
  }
  if (choice.path == StepPath::graph && !may_replay(request)) {
    choice = {StepPath::eager,
              c10::str(choice.reason, choice.reason.empty() ? "" : "; ",
                       "the step is not replayed, because its model, its loss or a hook is code that may branch on the "
                       "host; if it does not, set \"step\": \"graph\" or {.path = kd::StepPath::graph}")};
  }
  if (!choice.reason.empty() && request.path != StepPath::automatic) throw InputError(choice.reason);

  const StepReport report{choice.path, choice.reason};
  const bool is_inexact = choice.path == StepPath::graph && request.replay.on_cpu && !request.replay.is_exact;
  engine_ = &engine;
  eager_ = std::make_shared<EagerRunner>(is_inexact ? rounding_as_replayed(request.step) : request.step, report.reason);
  if (std::exchange(is_replay_fixed_, request.replay.is_fixed) != request.replay.is_fixed) {
    replay_.reset();
    device_fused_.reset();
  }
  if (!choice.fused || cuda::device_step_in(*choice.fused) == nullptr) device_fused_.reset();
  faster_ = choice.fused ? runner_for(std::move(choice.fused), request) : nullptr;
  must_take_first_ = request.path == StepPath::fused;
  reported_.reset();
  if (choice.path != StepPath::graph) {
    replay_.reset();
    return report;
  }
  ReplayOptions options = request.replay;
  options.is_required = request.path == StepPath::graph;
  if (!replay_) replay_ = std::make_shared<ReplayRunner>(engine, eager_, options, report.reason);
  faster_ = replay_;
  // A resumed run keeps its saved report through the warm-up.
  if (engine.state().global_step > 1 && replay_->is_valid() && replay_->report().path != StepPath::graph)
    reported_ = replay_->report();
  return report;
}

std::shared_ptr<StepRunner> StepPlanner::runner_for(std::unique_ptr<ConditionalStep> step, const StepRequest& request) {
  if (cuda::device_step_in(*step) == nullptr) return std::make_shared<FusedRunner>(std::move(step));
  // A later run keeps the checked step and its recordings, unless the model has changed.
  if (!device_fused_ || !device_fused_->still_applies())
    device_fused_ = std::make_shared<DeviceFusedRunner>(*engine_, std::move(step), request, /*replays=*/!is_wrapped_);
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

#include <kindling/engine/step/detail/planner.hpp>

#include <kindling/engine/engine.hpp>
#include <kindling/engine/step/detail/eager_runner.hpp>
#include <kindling/engine/step/detail/fused_runner.hpp>
#include <kindling/engine/step/detail/replay_runner.hpp>

namespace kindling::detail {
namespace {

bool wants_replay(const StepRequest& request) {
  if (request.path != StepPath::automatic) return request.path == StepPath::graph;
  return !request.device || !request.device->is_cpu();
}

std::shared_ptr<StepRunner> fused_runner_for(const StepRequest& request) {
  auto step = request.make_fused();
  if (request.path == StepPath::automatic && !step->pays_off())
    throw NotFused("the model is too large to gain from it");
  return std::make_shared<FusedRunner>(std::move(step));
}

}  // namespace

StepReport StepPlanner::plan(Engine* engine, const StepRequest& request) {
  const bool replays = wants_replay(request);
  std::string fallback_reason;
  std::shared_ptr<StepRunner> fused;
  if (replays) {
    if (request.device) fallback_reason = ReplayRunner::obstacle(*engine, *request.device).value_or("");
  } else if (request.path != StepPath::eager) {
    try {
      fused = fused_runner_for(request);
    } catch (const NotFused& cause) {
      fallback_reason = c10::str("the fused step does not apply: ", cause.what());
    }
  }
  if (!fallback_reason.empty() && request.path != StepPath::automatic) throw InputError(fallback_reason);

  engine_ = engine;
  eager_ = std::make_shared<EagerRunner>(request.step, fallback_reason);
  faster_ = fused;
  must_take_first_ = request.path == StepPath::fused;
  reported_.reset();
  if (!replays || !fallback_reason.empty()) return (faster_ ? faster_ : eager_)->report();
  if (!replay_) replay_ = std::make_shared<ReplayRunner>(*engine, eager_, request.path == StepPath::graph);
  faster_ = replay_;
  // A resumed run keeps its saved report through the warm-up.
  if (replay_->is_valid() && replay_->report().path != StepPath::graph) reported_ = replay_->report();
  return {StepPath::graph};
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
  if (reported_ && reported_->path == report.path && reported_->reason == report.reason) return;
  engine_->set_step_report(report);
  reported_ = report;
}

}  // namespace kindling::detail

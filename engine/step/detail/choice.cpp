#include <kindling/engine/step/detail/choice.hpp>

#include <kindling/engine/engine.hpp>
#include <kindling/engine/fused/cuda/detail/device_step.hpp>
#include <kindling/engine/replay/detail/fixed.hpp>
#include <kindling/engine/step/detail/replay_runner.hpp>

namespace kindling::detail {
namespace {

StepChoice fused_choice(const StepRequest& request, bool must_pay_off) {
  const std::string refusal = "the fused step does not apply: ";
  try {
    auto step = request.make_fused();
    if (must_pay_off && !step->pays_off())
      return {{StepPath::eager, refusal + "the model is too large to gain from it"}};
    return {{StepPath::fused}, std::move(step)};
  } catch (const NotFused& cause) {
    const bool replays = request.path == StepPath::automatic && !is_large(request.model.value());
    return {{replays ? StepPath::graph : StepPath::eager, refusal + cause.what()}};
  }
}

// A replay is the usual way on a device, and needs no reason. A user's fused step may take its tensors to be on the
// CPU.
StepChoice choice_on_device(const StepRequest& request, bool must_pay_off) {
  if (!request.make_fused || !is_fixed(request.model.value())) return {{StepPath::graph}};
  StepChoice choice = fused_choice(request, /*must_pay_off=*/false);
  const cuda::DeviceStep* step = choice.fused ? cuda::device_step_in(*choice.fused) : nullptr;
  if (step == nullptr || (must_pay_off && !step->pays_off_at(request.samples))) return {{StepPath::graph}};
  return choice;
}

// It does not ask whether a replay is possible.
StepChoice fastest_choice(const StepRequest& request) {
  if (request.path == StepPath::fused) return fused_choice(request, /*must_pay_off=*/false);
  const bool may_compile = request.path == StepPath::automatic || request.path == StepPath::compiled;
  if (request.compiled && may_compile) return {{StepPath::compiled}};
  if (request.path == StepPath::compiled)
    return {{StepPath::eager, "only the trainer compiles, by the key train.compiled"}};
  const StepPath wanted = request.path == StepPath::automatic ? request.preferred : request.path;
  if (wanted == StepPath::eager || wanted == StepPath::graph) return {{wanted}};
  const bool must_pay_off = wanted != StepPath::fused;
  if (!request.device || !request.device->is_cpu()) return choice_on_device(request, must_pay_off);
  return request.make_fused ? fused_choice(request, must_pay_off) : StepChoice();
}

ReplayOptions replay_options_for(const StepRequest& request) {
  using enum StepRequest::Kind;
  // A replay that nobody has asked for should be noticed only by its speed. Handlers often collect predictions.
  const bool is_unnoticed = request.kind == evaluation || (request.kind == supervised && request.device->is_cpu() &&
                                                           request.path == StepPath::automatic);
  return {.on_cpu = request.replays_on_cpu,
          .wraps_step = request.kind == users,
          .is_fixed = request.is_fixed,
          .is_required = request.path == StepPath::graph,
          .is_unnoticed = is_unnoticed,
          .syncs_batch_norm = request.syncs_batch_norm,
          .model = request.model};
}

}  // namespace

StepChoice choose_step(const Engine& engine, const StepRequest& request) {
  const bool is_users = request.kind == StepRequest::Kind::users;
  const bool is_wrapped = parts_of(engine).is_step_recorded && !is_users;
  StepChoice choice = is_wrapped && request.path != StepPath::fused ? StepChoice() : fastest_choice(request);
  choice.replay = replay_options_for(request);
  choice.is_wrapped = is_wrapped;

  StepReport& report = choice.report;
  if (report.path == StepPath::graph && request.device) {
    if (const auto obstacle = ReplayRunner::obstacle(engine, *request.device, choice.replay))
      report = {StepPath::eager, report.reason.empty() ? *obstacle : report.reason};
  }
  // A replay would miss a branch that the user's code takes on the host, so such code is replayed only when asked for.
  const bool is_asked_for = is_users || request.path == StepPath::graph || request.preferred == StepPath::graph;
  if (report.path == StepPath::graph && !request.is_fixed && !is_asked_for) {
    report = {StepPath::eager,
              c10::str(report.reason, report.reason.empty() ? "" : "; ",
                       "the step is not replayed, because its model, its loss or a hook is code that may branch on the "
                       "host; if it does not, set \"step\": \"graph\" or {.path = kd::StepPath::graph}")};
  }
  if (!report.reason.empty() && request.path != StepPath::automatic) throw InputError(report.reason);
  return choice;
}

bool expects_replay(const Model& model, at::Device device, StepPath path) {
  return !device.is_cpu() || path == StepPath::graph || (is_fixed(model) && !is_large(model));
}

}  // namespace kindling::detail

#include <kindling/handlers/validation.hpp>

#include <algorithm>

#include <ATen/core/grad_mode.h>
#include <c10/util/ScopeExit.h>

#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/monitor.hpp>

namespace kindling {
namespace {

// Each rank has BatchNorm statistics of its own, and it is the first one's that are saved.
void share_buffers(const Engine& trainer) {
  if (trainer.group().size() == 1) return;
  std::vector<at::Tensor> buffers;
  for (const auto& each : trainer.tracked_weights()) {
    if (!each.tensor.requires_grad()) buffers.push_back(each.tensor);
  }
  trainer.group().broadcast(buffers);
}

bool has_drawn_since(const StateDict& generators) {
  const detail::HostWork on_the_host;
  const StateDict now = save_generators();
  return std::ranges::any_of(generators.tensors(),
                             [&](const auto& each) { return !each.tensor.equal(now.tensor(each.name)); });
}

}  // namespace

void Validation::attach(Engine& trainer) {
  if (&trainer == &*evaluator_) throw InputError("an engine cannot validate itself; give Validation a second engine");
  evaluator_->set_role(Role::evaluator);
  trainer.on(options_.when, [this](Engine& engine) { (*this)(engine); }, {Stage::evaluation});
}

void Validation::operator()(Engine& trainer) const {
  Engine& evaluator = *evaluator_;
  auto modules = trainer.tracked_modules();
  for (auto& module : evaluator.tracked_modules()) modules.push_back(std::move(module));
  const EvaluationMode evaluation_mode(modules);
  const StateDict generators = save_generators();
  const auto restore_generators = c10::make_scope_exit([&] { load_generators(generators); });
  const at::NoGradGuard no_grad;

  // An interrupt should not have to wait for a long validation, which the next run can repeat.
  // But the ranks of one evaluator must all get to its end, where its handlers may be collective.
  const bool repeatable =
      (trainer.event() == epoch_completed || trainer.event() == iteration_completed) && evaluator.group().size() == 1;
  const ScopedHandle passes_interrupt_on = evaluator.on(batch_started, [&] {
    if (repeatable && trainer.interrupt_requested()) evaluator.interrupt();
  });
  share_buffers(trainer);
  const bool was_cut_short = evaluator.run(*data_, options_.limits).status == Status::interrupted;
  if (std::ranges::count(trainer.group().gather("end a validation", was_cut_short ? "cut" : ""), "cut") > 0) {
    if (repeatable) trainer.postpone_event();
    return;
  }
  if (modules.empty() && !trainer.tracked_optimizers().empty() && !std::exchange(has_looked_for_dropout_, true) &&
      has_drawn_since(generators)) {
    warn(
        "validation has drawn random numbers, so dropout may be on; pass the model to engine.track(name, model), "
        "which puts it in evaluation mode");
  }
  for (const std::string& metric : evaluator.metric_names()) {
    trainer.publish(options_.prefix + metric, detail::metric_or_nan(evaluator, metric), *evaluator.goal_of(metric));
  }
}

}  // namespace kindling

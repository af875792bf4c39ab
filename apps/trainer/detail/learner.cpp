#include <kindling/apps/trainer/detail/learner.hpp>

#include <kindling/apps/trainer/detail/built_in.hpp>
#include <kindling/apps/trainer/detail/splits.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/pass.hpp>
#include <kindling/engine/detail/engine_parts.hpp>
#include <kindling/engine/step/steps.hpp>

namespace kindling::trainer::detail {
namespace {

// The weights are drawn on the CPU, so that a seed gives the same ones on every device.
Model make_model(const Recipe& recipe, const Task& task, std::vector<std::string>& notes) {
  try {
    Model model = recipe.model.use([&](const ModelChoice& choice) { return choice.make(task); });
    notes = recipe.starting_weights(model);
    model.to(task.device);
    return model;
  } catch (const c10::Error& error) {
    // Only the allocators of accelerators throw an error of their own type.
    const bool is_full = dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
                         error.msg().find("DefaultCPUAllocator") != std::string::npos;
    if (!is_full) throw;
    throw InputError(recipe.model.place, ": the model is too large: there is not enough memory for its weights");
  }
}

// It does not gather the column, so that a replay can.
bool has_raw_target(const Batch& batch) {
  using kindling::detail::raw_target;
  const auto* pass = kindling::detail::pass_of(batch);
  return (pass != nullptr && kindling::detail::find_named(pass->data, raw_target) != nullptr) ||
         batch.find(raw_target) != nullptr;
}

// A user's handler may run the evaluator on rows of its own, which have only the standardized targets.
struct ScoringStep {
  void attach(Engine& engine) { step.attach(engine); }
  Output operator()(Engine& engine, const Batch& batch) {
    if (!is_standardized || batch.size() == 0 || has_raw_target(batch)) return step(engine, batch);
    Output output = step(batch);
    output.set({kindling::detail::raw_target, unstandardize(batch["target"])});
    return output;
  }

  EvaluationStep step;
  bool is_standardized;
  std::function<at::Tensor(const at::Tensor&)> unstandardize;
};

}  // namespace

Learner::Learner(const Recipe& recipe, const Task& task)
    : model(make_model(recipe, task, notes)),
      loss(recipe.classes.use([&](const ClassOptions& /*settled*/) { return loss_for(*recipe.loss, task); })),
      optimizer(recipe.optimizer(model.parameters())) {}

Engine supervised_trainer(const Learner& learner, const Recipe& recipe, const EngineOptions& options) {
  return Engine(supervised_step(learner.model, learner.optimizer, learner.loss, recipe.step), options);
}

StepReport plan_supervised_step(Engine& trainer, const Learner& learner, const Recipe& recipe, int64_t samples) {
  namespace steps = kindling::detail;
  return Chosen<SupervisedOptions>{recipe.step, recipe.step_place}.use([&](const SupervisedOptions& step) {
    const auto forward =
        std::make_shared<steps::ForwardPass>(steps::ForwardPass{learner.model, learner.loss, step.precision});
    Update& update = *steps::parts_of(trainer).updates.members().front();
    return steps::StepPlanner().plan(trainer, steps::supervised_request(forward, update, step, samples));
  });
}

Engine scoring_evaluator(const Learner& learner, const Recipe& recipe, const Task& task, const EngineOptions& options) {
  return Engine(ScoringStep{evaluation_step(learner.model, learner.loss, {recipe.step.precision, recipe.step.path}),
                            !task.targets.scales.empty(), to_own_units(task)},
                options);
}

}  // namespace kindling::trainer::detail

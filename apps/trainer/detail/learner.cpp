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

// A step from the registry, with what the supervised step sees to by itself.
struct OwnStep {
  void attach(Engine& engine) const {
    engine.track_by_default("model", learner->model);
    for (const auto& update : learner->updates) engine.attach(update);
  }
  Output operator()(const Batch& batch) const {
    if (batch.size() > 0) return learner->own_step(batch);
    for (const auto& update : learner->updates) update->pass();
    return kindling::detail::empty_output();
  }

  const Learner* learner;
};

}  // namespace

Learner::Learner(const Recipe& recipe, const Task& task)
    : model(make_model(recipe, task, notes)), loss(recipe.classes.use([&](const ClassOptions&) {
        return recipe.loss ? loss_for(*recipe.loss, task) : nullptr;
      })) {
  if (!recipe.own_step.value) {
    optimizers.push_back(recipe.optimizer(model.parameters()));
    return;
  }
  const auto is_made = std::make_shared<bool>(false);
  const auto make_update = [this, &recipe, is_made](const NamedTensors& parameters) {
    if (*is_made) throw InputError("make_update must be called before the step is returned, and not within it");
    const OptimizerRef& optimizer = optimizers.emplace_back(recipe.optimizer(parameters));
    updates.push_back(std::make_shared<Update>(optimizer, kindling::detail::update_options(recipe.step)));
    return [update = updates.back()](const at::Tensor& mean) { (*update)(mean); };
  };
  own_step = recipe.own_step(StepParts{model, loss, task, recipe.step.precision, make_update});
  *is_made = true;
  if (updates.empty()) throw InputError(recipe.own_step.place, ": the step has not called make_update");
}

Engine training_engine(const Learner& learner, const Recipe& recipe, const EngineOptions& options) {
  if (!learner.own_step)
    return Engine(supervised_step(learner.model, learner.optimizers[0], learner.loss, recipe.step), options);
  if (recipe.step.path != StepPath::graph) return Engine(OwnStep{&learner}, options);
  return Engine(CapturedStep(OwnStep{&learner}, {.required = true, .on_cpu = true, .exact = recipe.step.exact_replay}),
                options);
}

StepReport plan_step(Engine& trainer, const Learner& learner, const Recipe& recipe, int64_t samples) {
  namespace steps = kindling::detail;
  return Chosen<SupervisedOptions>{recipe.step, recipe.step_place}.use([&](const SupervisedOptions& step) {
    if (learner.own_step && step.path == StepPath::fused) throw InputError("only the supervised step can be fused");
    if (learner.own_step) return StepReport{step.path == StepPath::graph ? StepPath::graph : StepPath::eager};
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

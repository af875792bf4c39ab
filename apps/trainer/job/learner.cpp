#include <kindling/apps/trainer/job/learner.hpp>

#include <torch/nn/module.h>

#include <kindling/apps/trainer/catalogue/built_in.hpp>
#include <kindling/apps/trainer/task/splits.hpp>
#include <kindling/engine/base/detail/frozen_source.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/pass.hpp>
#include <kindling/engine/detail/engine_parts.hpp>
#include <kindling/engine/optim/lbfgs.hpp>
#include <kindling/engine/step/steps.hpp>
#include <kindling/engine/step/sync_batch_norm.hpp>
#include <kindling/models/exported.hpp>

namespace kindling::trainer::detail {
namespace {

// Code of the user's may read a training batch's predictions, or unfreeze a weight.
bool has_only_built_in_code(const Recipe& recipe) {
  const Registry built_in;
  const auto is_built_in = [&](const auto& each) {
    using kindling::detail::find_named;
    return find_named(built_in.handlers.types(), each.name) || find_named(built_in.schedules.types(), each.name);
  };
  return !recipe.own_step.value && std::ranges::all_of(recipe.handlers, is_built_in);
}

// The weights are drawn on the CPU, so that a seed gives the same ones on every device.
Model make_model(const Recipe& recipe, const Task& task, StartingWeights& start) {
  try {
    Model model = recipe.model.use([&](const ModelChoice& choice) { return choice.make(task); });
    // The run's folder has a copy of the model's file.
    auto* const source = kindling::detail::frozen_source_of(model);
    if (source != nullptr && !recipe.model.value.source_file.empty() && has_only_built_in_code(recipe))
      source->unsaved = source->frozen;
    start = recipe.starting_weights(model);
    if (start.frozen_epochs > 0 && recipe.compiled.value)
      throw InputError(recipe.compiled.place,
                       ": a compiled step always trains the same weights, so it cannot go with model.freeze_epochs");
    if (const Json epochs = recipe.resolved["train"]["epochs"];
        start.frozen_epochs > 0 && epochs.is_number() && epochs <= start.frozen_epochs)
      warn("the run ends within model.freeze_epochs, so the frozen parameters never train");
    auto* const exported = dynamic_cast<kindling::detail::Rewritten*>(model.module().get());
    if (exported != nullptr && recipe.step.precision != Precision::float32 && !recipe.compiled.value)
      exported->narrow_unsaved(recipe.step.precision);
    if (recipe.recompute.value) {
      const int64_t blocks = exported != nullptr ? exported->recompute_blocks() : 0;
      if (blocks == 0) {
        throw InputError(recipe.recompute.place, ": it needs an exported model whose blocks are the entries of an ",
                         "nn.ModuleList or nn.Sequential");
      }
      start.notes.push_back("computes " + kindling::detail::counted(blocks, "block") + " again in the backward pass");
    }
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
  void attach(Engine& engine) {
    if (syncs_batch_norm) group = &engine.group();
    engine.track_by_default("model", learner->model);
    if (learner->updates.empty()) {  // L-BFGS takes the place of an Update.
      if (engine.group().size() > 1) throw InputError("the optimizer lbfgs cannot train on several ranks");
      engine.set_role(Role::trainer);
      engine.track_by_default("optimizer", learner->optimizers.front());
    }
    for (const auto& update : learner->updates) engine.attach(update);
  }
  Output operator()(const Batch& batch) const {
    if (batch.size() == 0) {
      for (const auto& update : learner->updates) update->pass();
      return kindling::detail::empty_output();
    }
    std::optional<SyncBatchNorm> synced;
    if (group != nullptr && group->size() > 1) synced.emplace(*group, *learner->updates.front());
    return learner->own_step(batch);
  }

  const Learner* learner;
  bool syncs_batch_norm;
  ProcessGroup* group = nullptr;
};

Lbfgs* as_lbfgs(const OptimizerRef& optimizer) { return dynamic_cast<Lbfgs*>(&*optimizer); }

void require_plain_steps(const Recipe& recipe) {
  const SupervisedOptions& step = recipe.step;
  if (step.accumulate == 1 && !step.clip_norm && !step.clip_value && step.precision == Precision::float32 &&
      step.path != StepPath::graph && step.path != StepPath::fused)
    return;
  throw InputError(recipe.optimizer.place,
                   ": lbfgs needs the exact loss and gradient, and reads them on the host; so it ",
                   "cannot go with accumulation, clipping, mixed precision, or a fused or replayed step");
}

// `step` leaves its loss in `loss`, and is run as often as L-BFGS asks. The output is that of the first time.
std::function<Output(const Batch&)> repeated_by(Lbfgs& optimizer, const std::function<Output(const Batch&)>& step,
                                                const std::shared_ptr<at::Tensor>& loss) {
  return [&optimizer, step, loss](const Batch& batch) {
    std::optional<Output> first;
    optimizer.step([&] {
      Output output = step(batch);
      if (!first) first = std::move(output);
      if (!loss->defined()) throw InputError("the step has not passed its loss to its update");
      return std::exchange(*loss, {});
    });
    return *first;
  };
}

}  // namespace

Learner::Learner(const Recipe& recipe, const Task& task)
    : model(make_model(recipe, task, start)), loss(recipe.classes.use([&](const ClassOptions&) {
        return recipe.loss ? loss_for(*recipe.loss, task) : nullptr;
      })) {
  prepare_passes(recipe);
  const auto latest_loss = std::make_shared<at::Tensor>();
  if (recipe.own_step.value) {
    make_own_step(recipe, task, latest_loss);
  } else if (as_lbfgs(optimizers.emplace_back(recipe.optimizer(model.parameters()))) != nullptr) {
    own_step = [latest_loss,
                forward = kindling::detail::ForwardPass{model, loss, Precision::float32}](const Batch& batch) {
      Output output = forward(batch);
      *latest_loss = output["loss"];
      return output;
    };
  }
  if (std::ranges::none_of(optimizers, as_lbfgs)) return;
  if (optimizers.size() > 1)
    throw InputError(recipe.optimizer.place, ": with lbfgs, a step can call make_update only once");
  require_plain_steps(recipe);
  own_step = repeated_by(*as_lbfgs(optimizers.front()), own_step, latest_loss);
}

void Learner::prepare_passes(const Recipe& recipe) {
  auto* const rewritten = dynamic_cast<kindling::detail::Rewritten*>(model.module().get());
  if (rewritten == nullptr || recipe.step.exact_replay) return;
  // cuDNN would transpose other images for its 16-bit kernels, and these for its float32 ones.
  if (model.parameters().begin()->tensor.is_cpu() || recipe.step.precision != Precision::float32)
    rewritten->arrange_weights();
  if (!loss && recipe.train_metrics.empty() && has_only_built_in_code(recipe)) rewritten->allow_loss_alone();
  std::vector<std::string> counts;
  for (const auto& [name, count] : rewritten->passes()) counts.push_back(c10::str(name, ' ', count));
  if (!counts.empty()) start.notes.push_back("places that passes have rewritten: " + kindling::detail::join(counts));
}

void Learner::make_own_step(const Recipe& recipe, const Task& task, const std::shared_ptr<at::Tensor>& latest_loss) {
  const auto is_made = std::make_shared<bool>(false);
  const auto make_update = [this, &recipe, is_made,
                            latest_loss](const NamedTensors& parameters) -> std::function<void(const at::Tensor&)> {
    if (*is_made) throw InputError("make_update must be called before the step is returned, and not within it");
    const OptimizerRef& optimizer = optimizers.emplace_back(recipe.optimizer(parameters));
    if (as_lbfgs(optimizer) != nullptr) return [latest_loss](const at::Tensor& mean) { *latest_loss = mean; };
    updates.push_back(std::make_shared<Update>(optimizer, kindling::detail::update_options(recipe.step)));
    return [update = updates.back()](const at::Tensor& mean) { (*update)(mean); };
  };
  own_step = recipe.own_step(StepParts{model, loss, task, recipe.step.precision, make_update});
  *is_made = true;
  if (optimizers.empty()) throw InputError(recipe.own_step.place, ": the step has not called make_update");
}

void thaw_when_due(Engine& trainer, const Learner& learner) {
  if (learner.start.thawing.empty()) return;
  // It asks before each step, since a run may resume within an epoch.
  const auto thaw = [&learner](Engine& engine) {
    const StartingWeights& start = learner.start;
    if (engine.epoch() <= start.frozen_epochs || start.thawing.front().requires_grad()) return;
    for (const at::Tensor& parameter : start.thawing) parameter.set_requires_grad(true);
    if (const auto& module = learner.model.module()) module->train();  // BatchNorm has been held in evaluation mode.
  };
  trainer.on(iteration_started, thaw);
}

Engine training_engine(const Learner& learner, const Recipe& recipe, const EngineOptions& options) {
  if (!learner.own_step)
    return Engine(supervised_step(learner.model, learner.optimizers[0], learner.loss, recipe.step), options);
  const OwnStep step{&learner, recipe.step.sync_batch_norm};
  if (recipe.step.path != StepPath::graph) return Engine(OwnStep(step), options);
  return Engine(CapturedStep(OwnStep(step), {.required = true, .on_cpu = true}), options);
}

StepReport plan_step(Engine& trainer, const Learner& learner, const Recipe& recipe, int64_t samples) {
  namespace steps = kindling::detail;
  return Chosen<SupervisedOptions>{recipe.step, recipe.step_place}.use([&](const SupervisedOptions& step) {
    if (learner.own_step && step.path == StepPath::fused) throw InputError("only the supervised step can be fused");
    if (learner.own_step) return StepReport{step.path == StepPath::graph ? StepPath::graph : StepPath::eager};
    const auto forward =
        std::make_shared<steps::ForwardPass>(steps::ForwardPass{learner.model, learner.loss, step.precision});
    Update& update = *steps::parts_of(trainer).updates.members().front();
    return steps::choose_step(trainer, steps::supervised_request(forward, update, step, samples)).report;
  });
}

Engine scoring_evaluator(const Learner& learner, const Recipe& recipe, const Task& task, const EngineOptions& options) {
  return Engine(ScoringStep{evaluation_step(learner.model, learner.loss, {recipe.step.precision, recipe.step.path}),
                            !task.targets.scales.empty(), to_own_units(task)},
                options);
}

}  // namespace kindling::trainer::detail

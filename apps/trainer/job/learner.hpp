#pragma once

#include <string>
#include <vector>

#include <kindling/apps/trainer/config/recipe.hpp>
#include <kindling/engine/engine.hpp>

namespace kindling::trainer::detail {

/// The model, the loss, the optimizers and the step that a recipe asks for, on the task's device.
struct Learner {
  Learner(const Recipe& recipe, const Task& task);

  /// Its notes also tell of the passes.
  StartingWeights start;
  Model model;
  /// Null if the model returns its own, or if there are no targets.
  LossFunction loss;
  /// There is at least one.
  std::vector<OptimizerRef> optimizers;
  /// If the recipe has a step of the user's: that step, and an Update for each optimizer. L-BFGS always has a step of
  /// its own, and no Update.
  std::function<Output(const Batch&)> own_step;
  std::vector<std::shared_ptr<Update>> updates;

 private:
  void prepare_passes(const Recipe& recipe);
  /// Under L-BFGS, the step's update only leaves the loss in `latest_loss`.
  void make_own_step(const Recipe& recipe, const Task& task, const std::shared_ptr<at::Tensor>& latest_loss);
};

/// An engine that trains with the recipe's step.
[[nodiscard]] Engine training_engine(const Learner& learner, const Recipe& recipe, const EngineOptions& options);
/// Ends `model.freeze` after `model.freeze_epochs`. The learner must outlive the engine's runs.
void thaw_when_due(Engine& trainer, const Learner& learner);
/// How the step of such an engine is going to run. It throws if the recipe names a way that cannot apply.
[[nodiscard]] StepReport plan_step(Engine& trainer, const Learner& learner, const Recipe& recipe, int64_t samples);

/// An engine whose outputs also have the targets in their own units.
[[nodiscard]] Engine scoring_evaluator(const Learner& learner, const Recipe& recipe, const Task& task,
                                       const EngineOptions& options);

}  // namespace kindling::trainer::detail

#pragma once

#include <string>
#include <vector>

#include <kindling/apps/trainer/detail/recipe.hpp>
#include <kindling/engine/engine.hpp>

namespace kindling::trainer::detail {

/// The model, the loss and the optimizer that a recipe asks for, on the task's device.
struct Learner {
  Learner(const Recipe& recipe, const Task& task);

  /// What the plan says about the starting weights.
  std::vector<std::string> notes;
  Model model;
  LossFunction loss;
  OptimizerRef optimizer;
};

/// An engine that trains with the supervised step.
[[nodiscard]] Engine supervised_trainer(const Learner& learner, const Recipe& recipe, const EngineOptions& options);
/// How the step of such an engine is going to run. It throws if the recipe names a way that cannot apply.
[[nodiscard]] StepReport plan_supervised_step(Engine& trainer, const Learner& learner, const Recipe& recipe,
                                              int64_t samples);

/// An engine whose outputs also have the targets in their own units.
[[nodiscard]] Engine scoring_evaluator(const Learner& learner, const Recipe& recipe, const Task& task,
                                       const EngineOptions& options);

}  // namespace kindling::trainer::detail

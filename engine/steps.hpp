#pragma once

#include <memory>

#include <kindling/engine/device/captured_step.hpp>
#include <kindling/engine/device/precision.hpp>
#include <kindling/engine/fused/fused_step.hpp>
#include <kindling/engine/loss.hpp>
#include <kindling/engine/model.hpp>
#include <kindling/engine/optim/update.hpp>
#include <kindling/engine/output.hpp>
#include <kindling/engine/state.hpp>

namespace kindling {

class Engine;

struct SupervisedOptions {
  // As in UpdateOptions.
  int64_t accumulate = 1;
  std::optional<double> clip_norm{};
  std::optional<double> clip_value{};
  Precision precision = Precision::float32;
  /// Used with float16.
  LossScaleOptions loss_scale{};
  /// Naming one that cannot apply is an error that says why.
  StepPath path = StepPath::automatic;
};

struct EvaluationOptions {
  Precision precision = Precision::float32;
};

/// Forward, loss against the batch's "target", backward and update. Its output has "loss", "prediction" and "target".
class SupervisedStep {
 public:
  SupervisedStep(Model model, OptimizerRef optimizer, LossFunction loss, const SupervisedOptions& options);

  /// Tracks the model and the optimizer, and attaches the Update.
  void attach(Engine& engine);
  Output operator()(Engine& engine, const Batch& batch);

 private:
  void choose_path(Engine& engine);
  [[nodiscard]] Output eager_step(const Batch& batch) const;

  Model model_;
  LossFunction loss_;
  SupervisedOptions options_;
  std::shared_ptr<Update> update_;
  detail::StepCapture capture_;
  std::unique_ptr<FusedStep> fused_;
  StepPath path_ = StepPath::automatic;
  bool has_fused_ = false;
  /// For mixed precision.
  at::Device device_ = at::kCPU;
};

/// Forward without gradients and in evaluation mode. Its output has "prediction", and if it can, "target" and "loss".
class EvaluationStep {
 public:
  EvaluationStep(Model model, LossFunction loss, const EvaluationOptions& options);

  /// Makes the engine an evaluator, and gives the model its modes back whenever a run ends.
  void attach(Engine& engine);
  Output operator()(const Batch& batch);

 private:
  Model model_;
  LossFunction loss_;
  EvaluationOptions options_;
  std::unique_ptr<EvaluationMode> mode_;
  /// For mixed precision.
  at::Device device_ = at::kCPU;
};

namespace detail {

struct PathChoice {
  StepReport report;
  std::unique_ptr<FusedStep> fused{};
};

/// The path that a supervised step would take in that engine. A graph has yet to pass its warm-up. Throws if the
/// options name a path that cannot apply.
PathChoice choose_step_path(const Engine& engine, const Model& model, const LossFunction& loss, Update& update,
                            const SupervisedOptions& options);

}  // namespace detail

/// The usual training step, for `Engine`'s constructor.
[[nodiscard]] SupervisedStep supervised_step(Model model, OptimizerRef optimizer, LossFunction loss,
                                             const SupervisedOptions& options = {});

/// The usual evaluation step, for `Engine`'s constructor.
[[nodiscard]] EvaluationStep evaluation_step(Model model, LossFunction loss = nullptr,
                                             const EvaluationOptions& options = {});

}  // namespace kindling

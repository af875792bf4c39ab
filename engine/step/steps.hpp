#pragma once

#include <memory>

#include <kindling/engine/base/loss.hpp>
#include <kindling/engine/base/model.hpp>
#include <kindling/engine/base/output.hpp>
#include <kindling/engine/device/precision.hpp>
#include <kindling/engine/fused/fused_step.hpp>
#include <kindling/engine/state.hpp>
#include <kindling/engine/step/captured_step.hpp>
#include <kindling/engine/update/update.hpp>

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
  /// How to run the step. Requesting a path that cannot apply is an error that says why.
  StepPath path = StepPath::automatic;
  /// As `EngineOptions::exact`, for this step, whether or not it is replayed.
  bool exact_replay = false;
  /// On several ranks: whether BatchNorm takes its statistics over all of them, as under `SyncBatchNorm`.
  bool sync_batch_norm = false;
};

struct EvaluationOptions {
  Precision precision = Precision::float32;
  /// By default the step is replayed on a GPU, if it runs no code of the user's. `graph` replays any step on either
  /// device. One that cannot be replayed runs eagerly, with no error. There is no fused evaluation step.
  StepPath path = StepPath::automatic;
};

namespace detail {

/// The forward pass and the loss of the ready-made steps.
struct ForwardPass {
  Model model;
  LossFunction loss;
  Precision precision;
  /// Where mixed precision applies.
  at::Device device = at::kCPU;

  /// Finds that device. A model or a batch may keep some tensors on the host, such as ids.
  void find_device(const Batch& batch);
  Output operator()(const Batch& batch) const;
  /// Adds the loss and the target to the model's outputs.
  [[nodiscard]] Output scored(Output output, const Batch& batch) const;
};

/// The terms that the output's loss would have if no label were ignored.
[[nodiscard]] int64_t most_terms(const Output& output, const Batch& batch);
/// For a rank whose share of the batch is empty. Few models can take a batch of no samples.
[[nodiscard]] Output empty_output();
[[nodiscard]] UpdateOptions update_options(const SupervisedOptions& options);

/// A supervised step, for `choose_step`.
StepRequest supervised_request(const std::shared_ptr<const ForwardPass>& forward, Update& update,
                               const SupervisedOptions& options, int64_t samples);

}  // namespace detail

/// Forward, loss against the batch's "target", backward and update. Its output has "loss", "prediction" and "target".
class SupervisedStep {
 public:
  SupervisedStep(Model model, OptimizerRef optimizer, LossFunction loss, const SupervisedOptions& options);

  /// Tracks the model and the optimizer, and attaches the Update.
  void attach(Engine& engine);
  Output operator()(Engine& engine, const Batch& batch);

 private:
  void plan(Engine& engine, const Batch& batch);

  std::shared_ptr<detail::ForwardPass> forward_;
  std::shared_ptr<Update> update_;
  SupervisedOptions options_;
  detail::StepPlanner planner_;
  bool needs_plan_ = true;
};

/// The forward pass without gradients, in evaluation mode. Its output has "prediction", and where they are available,
/// "target" and "loss".
class EvaluationStep {
 public:
  EvaluationStep(Model model, LossFunction loss, const EvaluationOptions& options);

  /// Makes the engine an evaluator, and gives the model its modes back whenever a run ends.
  void attach(Engine& engine);
  /// This overload always runs eagerly, so a step of your own may change its output.
  Output operator()(const Batch& batch);
  /// The overload that an engine calls. It may be replayed together with the updates of the engine's metrics.
  Output operator()(Engine& engine, const Batch& batch);

 private:
  void begin_run(const Batch& batch);
  void plan(Engine& engine);

  std::shared_ptr<detail::ForwardPass> forward_;
  StepPath path_;
  std::unique_ptr<EvaluationMode> mode_;
  detail::StepPlanner planner_;
  bool needs_plan_ = true;
};

template <>
inline constexpr bool detail::prefers_engine<EvaluationStep> = true;

/// The usual training step, for `Engine`'s constructor. With no `loss`, it takes the one that the model returns.
[[nodiscard]] SupervisedStep supervised_step(Model model, OptimizerRef optimizer, LossFunction loss = nullptr,
                                             const SupervisedOptions& options = {});

/// The usual evaluation step, for `Engine`'s constructor.
[[nodiscard]] EvaluationStep evaluation_step(Model model, LossFunction loss = nullptr,
                                             const EvaluationOptions& options = {});

}  // namespace kindling

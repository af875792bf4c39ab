#include <kindling/engine/steps.hpp>

#include <ATen/core/grad_mode.h>

#include <kindling/engine/engine.hpp>

namespace kindling {
namespace {

Output predict_and_score(const Model& model, const LossFunction& loss, const Batch& batch, Precision precision) {
  std::optional<Autocast> autocast;
  if (precision != Precision::float32 && batch.begin() != batch.end()) {
    autocast.emplace(batch.begin()->as_tensor().device(), precision);
  }
  Output output{{"prediction", model(batch)}};
  if (loss) output.set({"loss", loss(output["prediction"], batch["target"])});
  if (const Field* target = batch.find("target")) output.set(*target);
  return output;
}

UpdateOptions update_options(const SupervisedOptions& options) {
  return {options.accumulate, options.clip_norm, options.clip_value,
          options.precision == Precision::float16 ? std::optional(options.loss_scale) : std::nullopt};
}

}  // namespace

SupervisedStep::SupervisedStep(Model model, OptimizerRef optimizer, LossFunction loss, const SupervisedOptions& options)
    : model_(std::move(model)),
      loss_(std::move(loss)),
      options_(options),
      update_(std::make_shared<Update>(std::move(optimizer), update_options(options))),
      capture_({.required = options.path == StepPath::graph}) {
  if (!loss_) throw InputError("supervised_step needs a loss");
}

void SupervisedStep::attach(Engine& engine) {
  engine.track_by_default("model", model_);
  engine.attach(update_);
  if (model_.module()) {
    // After an interrupt there is no second `started`, and the user may have called eval() to look at the model.
    engine.on(started | interrupted, [this] { checks_mode_ = true; }, {Stage::step, "supervised_step"});
  }
}

Output SupervisedStep::operator()(Engine& engine, const Batch& batch) {
  if (std::exchange(checks_mode_, false)) detail::ensure_training(*model_.module());
  if (options_.path == StepPath::eager) return eager_step(batch);
  return capture_(engine, batch, [this](const Batch& given) { return eager_step(given); });
}

Output SupervisedStep::eager_step(const Batch& batch) const {
  Output output = predict_and_score(model_, loss_, batch, options_.precision);
  (*update_)(output["loss"], batch.size());
  return output;
}

EvaluationStep::EvaluationStep(Model model, LossFunction loss, const EvaluationOptions& options)
    : model_(std::move(model)), loss_(std::move(loss)), options_(options) {}

void EvaluationStep::attach(Engine& engine) {
  engine.set_role(Role::evaluator);
  engine.on(completed | interrupted | exception_raised, [this] { mode_.reset(); }, {Stage::step, "evaluation_step"});
}

Output EvaluationStep::operator()(const Batch& batch) {
  if (!mode_) mode_ = std::make_unique<EvaluationMode>(std::vector{model_.module()});
  const at::NoGradGuard no_grad;
  return predict_and_score(model_, loss_, batch, options_.precision);
}

SupervisedStep supervised_step(Model model, OptimizerRef optimizer, LossFunction loss,
                               const SupervisedOptions& options) {
  return {std::move(model), std::move(optimizer), std::move(loss), options};
}

EvaluationStep evaluation_step(Model model, LossFunction loss, const EvaluationOptions& options) {
  return {std::move(model), std::move(loss), options};
}

}  // namespace kindling

#include <kindling/engine/steps.hpp>

#include <ATen/core/grad_mode.h>

#include <kindling/engine/engine.hpp>

namespace kindling {
namespace {

Output supervised_output(const Batch& batch, const at::Tensor& prediction, const at::Tensor& loss) {
  Output output{{"prediction", prediction}};
  if (loss.defined()) output.set({"loss", loss});
  if (const Field* target = batch.find("target")) output.set(*target);
  return output;
}

}  // namespace

SupervisedStep::SupervisedStep(Model model, OptimizerRef optimizer, LossFunction loss, const SupervisedOptions& options)
    : model_(std::move(model)),
      loss_(std::move(loss)),
      update_(std::make_shared<Update>(std::move(optimizer), UpdateOptions{.accumulate = options.accumulate,
                                                                           .clip_norm = options.clip_norm,
                                                                           .clip_value = options.clip_value})) {
  if (!loss_) throw InputError("supervised_step needs a loss");
}

void SupervisedStep::attach(Engine& engine) {
  engine.track_by_default("model", model_);
  engine.attach(update_);
  if (const auto module = model_.module()) {
    engine.on(started, [module] { detail::ensure_training(*module); }, {Stage::step, "supervised_step"});
  }
}

Output SupervisedStep::operator()(const Batch& batch) {
  const at::Tensor prediction = model_(batch);
  const at::Tensor loss = loss_(prediction, batch["target"]);
  (*update_)(loss, batch.size());
  return supervised_output(batch, prediction, loss);
}

EvaluationStep::EvaluationStep(Model model, LossFunction loss) : model_(std::move(model)), loss_(std::move(loss)) {}

void EvaluationStep::attach(Engine& engine) {
  engine.set_role(Role::evaluator);
  engine.on(completed | interrupted | exception_raised, [this] { mode_.reset(); }, {Stage::step, "evaluation_step"});
}

Output EvaluationStep::operator()(const Batch& batch) {
  if (!mode_) mode_ = std::make_unique<EvaluationMode>(std::vector{model_.module()});
  const at::NoGradGuard no_grad;
  const at::Tensor prediction = model_(batch);
  return supervised_output(batch, prediction, loss_ ? loss_(prediction, batch["target"]) : at::Tensor());
}

SupervisedStep supervised_step(Model model, OptimizerRef optimizer, LossFunction loss,
                               const SupervisedOptions& options) {
  return {std::move(model), std::move(optimizer), std::move(loss), options};
}

EvaluationStep evaluation_step(Model model, LossFunction loss) { return {std::move(model), std::move(loss)}; }

}  // namespace kindling

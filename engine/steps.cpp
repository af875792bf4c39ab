#include <kindling/engine/steps.hpp>

#include <limits>

#include <ATen/core/grad_mode.h>

#include <kindling/engine/engine.hpp>
#include <kindling/engine/fused/detail/recognize.hpp>

namespace kindling {
namespace {

// Where the arithmetic is. A model or a batch may keep some tensors on the host, such as ids.
at::Device compute_device(const Model& model, const Batch& batch) {
  const NamedTensors tensors = model.tensors();
  for (const NamedTensor& each : tensors) {
    if (!each.tensor.is_cpu()) return each.tensor.device();
  }
  if (!tensors.empty()) return at::kCPU;
  for (const Field& field : batch) {
    if (!field.as_tensor().is_cpu()) return field.tensor.device();
  }
  return at::kCPU;
}

Output predict_and_score(const Model& model, const LossFunction& loss, const Batch& batch, at::Device device,
                         Precision precision) {
  const Autocast autocast(device, precision);
  Output output{{"prediction", model(batch)}};
  if (loss) {
    const auto [mean, count] = detail::counted_loss(loss, output["prediction"], batch["target"]);
    output.set({"loss", mean});
    output.set_count(count);
  }
  if (const Field* target = batch.find("target")) output.set(*target);
  return output;
}

// For a rank whose share of the batch is empty. Few models can take a batch of no samples.
Output empty_output() {
  Output output{{"loss", std::numeric_limits<double>::quiet_NaN()}};
  output.set_size(0);
  return output;
}

UpdateOptions update_options(const SupervisedOptions& options) {
  return {options.accumulate, options.clip_norm, options.clip_value,
          options.precision == Precision::float16 ? std::optional(options.loss_scale) : std::nullopt};
}

}  // namespace

detail::PathChoice detail::choose_step_path(const Engine& engine, const Model& model, const LossFunction& loss,
                                            Update& update, const SupervisedOptions& options) {
  if (options.path == StepPath::eager) return {};
  const NamedTensors& parameters = update.optimizer().parameters();
  const at::Device device = parameters.empty() ? at::kCPU : parameters.begin()->tensor.device();
  std::string reason;
  if (options.path == StepPath::graph || (options.path == StepPath::automatic && !device.is_cpu())) {
    const auto obstacle = StepCapture::obstacle(engine, device);
    if (!obstacle) return {{StepPath::graph}};
    reason = "the step cannot be captured as a graph: " + *obstacle;
  } else {
    try {
      if (options.precision != Precision::float32) throw NotFused("it computes in float32");
      auto fused = fused_step_for(model, loss, update);
      if (options.path == StepPath::automatic && !fused->pays_off())
        throw NotFused("the model is too large to gain from it");
      return {{StepPath::fused}, std::move(fused)};
    } catch (const NotFused& cause) {
      reason = c10::str("the fused step does not apply: ", cause.what());
    }
  }
  if (options.path != StepPath::automatic) throw InputError(reason);
  return {{StepPath::eager, reason}};
}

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
  // Between two runs the user may have changed the model, or called eval() to look at it. After an interrupt there is
  // no second `started`.
  engine.on(started | interrupted, [this] { path_ = StepPath::automatic; }, {Stage::step, "supervised_step"});
}

void SupervisedStep::choose_path(Engine& engine) {
  if (model_.module()) detail::ensure_training(*model_.module());
  auto [report, fused] = detail::choose_step_path(engine, model_, loss_, *update_, options_);
  path_ = report.path;
  fused_ = std::move(fused);
  // On the CPU, autograd is the usual way for most models. On a GPU, missing a graph is worth a word.
  if (!report.reason.empty() && !update_->optimizer().parameters().begin()->tensor.is_cpu()) warn(report.reason);
  if (path_ != StepPath::graph) engine.set_step_report(std::move(report));
}

Output SupervisedStep::operator()(Engine& engine, const Batch& batch) {
  if (path_ == StepPath::automatic) {
    choose_path(engine);
    if (options_.precision != Precision::float32) device_ = compute_device(model_, batch);
  }
  if (batch.size() == 0) {
    update_->pass();
    return empty_output();
  }
  if (path_ == StepPath::graph)
    return capture_(engine, batch, [this](const Batch& given) { return eager_step(given); });
  if (!fused_) return eager_step(batch);
  auto output = (*fused_)(batch);
  if (output) {
    has_fused_ = true;
    if (engine.step_report().path != StepPath::fused) engine.set_step_report({StepPath::fused});
    return std::move(*output);
  }
  constexpr const char* misfit =
      "the fused step does not apply: it cannot take the batch's dtypes, shapes or labels, or the model has changed";
  if (options_.path == StepPath::fused && !has_fused_) throw InputError(misfit);
  engine.set_step_report({StepPath::eager, misfit});
  return eager_step(batch);
}

Output SupervisedStep::eager_step(const Batch& batch) const {
  Output output = predict_and_score(model_, loss_, batch, device_, options_.precision);
  if (output.count().defined()) {
    (*update_)(output["loss"], output.count(), batch["target"].numel());
  } else {
    (*update_)(output["loss"], batch.size());
  }
  return output;
}

EvaluationStep::EvaluationStep(Model model, LossFunction loss, const EvaluationOptions& options)
    : model_(std::move(model)), loss_(std::move(loss)), options_(options) {}

void EvaluationStep::attach(Engine& engine) {
  engine.set_role(Role::evaluator);
  engine.on(completed | interrupted | exception_raised, [this] { mode_.reset(); }, {Stage::step, "evaluation_step"});
}

Output EvaluationStep::operator()(const Batch& batch) {
  if (batch.size() == 0) return empty_output();
  if (!mode_) {
    mode_ = std::make_unique<EvaluationMode>(std::vector{model_.module()});
    if (options_.precision != Precision::float32) device_ = compute_device(model_, batch);
  }
  const at::NoGradGuard no_grad;
  return predict_and_score(model_, loss_, batch, device_, options_.precision);
}

SupervisedStep supervised_step(Model model, OptimizerRef optimizer, LossFunction loss,
                               const SupervisedOptions& options) {
  return {std::move(model), std::move(optimizer), std::move(loss), options};
}

EvaluationStep evaluation_step(Model model, LossFunction loss, const EvaluationOptions& options) {
  return {std::move(model), std::move(loss), options};
}

}  // namespace kindling

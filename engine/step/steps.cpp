#include <kindling/engine/step/steps.hpp>

#include <limits>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>

#include <kindling/engine/engine.hpp>
#include <kindling/engine/replay/detail/fixed.hpp>
#include <kindling/engine/step/detail/compiled_step.hpp>
#include <kindling/engine/step/sync_batch_norm.hpp>

namespace kindling {
namespace {

detail::CountedLoss loss_of(const LossFunction& loss, const Output& output, const at::Tensor& target) {
  const Field* members = output.find(detail::member_predictions);
  if (members == nullptr) return detail::counted_loss(loss, output["prediction"], target);
  const at::Tensor& each = members->as_tensor();
  const at::Tensor mean = loss(each.flatten(0, 1), at::cat(std::vector(each.size(0), target)));
  return detail::counted_mean(mean, output["prediction"], target);
}

}  // namespace

Output detail::empty_output() {
  Output output{{"loss", std::numeric_limits<double>::quiet_NaN()}};
  output.set_size(0);
  return output;
}

UpdateOptions detail::update_options(const SupervisedOptions& options) {
  return {options.accumulate, options.clip_norm, options.clip_value,
          options.precision == Precision::float16 ? std::optional(options.loss_scale) : std::nullopt};
}

void detail::ForwardPass::find_device(const Batch& batch) {
  if (precision == Precision::float32) return;
  const NamedTensors tensors = model.tensors();
  device = at::kCPU;
  const auto consider = [this](const at::Tensor& tensor) {
    if (device.is_cpu()) device = tensor.device();
  };
  for (const NamedTensor& each : tensors) consider(each.tensor);
  if (!tensors.empty()) return;
  for (const Field& field : batch) consider(field.as_tensor());
}

Output detail::ForwardPass::operator()(const Batch& batch) const {
  const Autocast autocast(device, precision);
  return scored(model.outputs(batch), batch);
}

Output detail::ForwardPass::scored(Output output, const Batch& batch) const {
  const Autocast autocast(device, precision);
  const Field* target = batch.find("target");
  if (loss) {
    const auto [mean, count] = loss_of(loss, output, batch["target"]);
    output.set({"loss", mean});
    output.set_count(count);
  } else if (const Field* own = output.find("loss"); own != nullptr && target != nullptr && !output.count().defined()) {
    const Field* prediction = output.find("prediction");
    const auto [mean, count] =
        counted_mean(own->as_tensor(), prediction != nullptr ? prediction->tensor : at::Tensor(), target->as_tensor());
    output.set({"loss", mean});
    output.set_count(count);
  }
  if (target != nullptr) output.set(*target);
  return output;
}

int64_t detail::most_terms(const Output& output, const Batch& batch) {
  const Field* target = output.count().defined() ? output.find("target") : nullptr;
  return std::max(batch.size(), target != nullptr ? target->as_tensor().numel() : 0);
}

detail::StepRequest detail::supervised_request(const std::shared_ptr<const ForwardPass>& forward, Update& update,
                                               const SupervisedOptions& options, int64_t samples) {
  const auto step = [forward, &update](const Batch& batch) {
    Output output = (*forward)(batch);
    if (output.count().defined()) {
      update(output["loss"], output.count(), most_terms(output, batch));
    } else {
      update(output["loss"], batch.size());
    }
    return output;
  };
  const auto make_fused = [forward, &update] {
    if (forward->precision != Precision::float32)
      throw NotFused("it computes in float32, and this run uses mixed precision");
    return fused_step_for(forward->model, forward->loss, update);
  };
  const NamedTensors& parameters = update.optimizer().parameters();
  const at::Device device = parameters.empty() ? at::kCPU : parameters.begin()->tensor.device();
  return {.kind = StepRequest::Kind::supervised,
          .step = step,
          .path = options.path,
          .device = device,
          .model = forward->model,
          .is_fixed = is_fixed(forward->model) && is_bundled(forward->loss) && is_fixed(update.optimizer()),
          .replays_on_cpu = device.is_cpu(),
          .is_exact = options.exact_replay,
          .make_fused = make_fused,
          .compiled = CompiledStep::of(forward, update),
          .forward = [forward](const Batch& batch) { return (*forward)(batch); },
          .samples = samples,
          .syncs_batch_norm = options.sync_batch_norm};
}

SupervisedStep::SupervisedStep(Model model, OptimizerRef optimizer, LossFunction loss, const SupervisedOptions& options)
    : forward_(std::make_shared<detail::ForwardPass>(
          detail::ForwardPass{std::move(model), std::move(loss), options.precision})),
      update_(std::make_shared<Update>(std::move(optimizer), detail::update_options(options))),
      options_(options) {
  if (!forward_->loss && !detail::may_return_loss(forward_->model))
    throw InputError("supervised_step needs a loss, or a model that returns its own");
}

void SupervisedStep::attach(Engine& engine) {
  engine.track_by_default("model", forward_->model);
  engine.attach(update_);
  // Between two runs the user may have changed the model, or called eval() to look at it. After an interrupt there is
  // no second `started`.
  engine.on(started | interrupted, [this] { needs_plan_ = true; }, {Stage::step, "supervised_step"});
  engine.on(completed | interrupted, [this] { planner_.end_run(); }, {Stage::step, "supervised_step"});
}

void SupervisedStep::plan(Engine& engine, const Batch& batch) {
  if (const auto& module = forward_->model.module()) detail::ensure_training(*module);
  forward_->find_device(batch);
  detail::StepRequest request = detail::supervised_request(forward_, *update_, options_, batch.size());
  const bool is_on_cpu = request.device->is_cpu();
  // The paths differ by rounding, so a resumed run keeps the one that it began with.
  detail::EngineParts& parts = detail::parts_of(engine);
  if (std::exchange(parts.resumes_step_plan, false) && parts.step_plan && parts.step_plan->is_on_cpu == is_on_cpu)
    request.preferred = parts.step_plan->path;
  const StepReport report = planner_.plan(engine, request);
  parts.step_plan = {report.path, is_on_cpu};
  // On the CPU, autograd is the usual way for most models. On a GPU, missing a replay is worth a word.
  if (!report.reason.empty() && !is_on_cpu) warn(report.reason);
  planner_.tell_engine();
  needs_plan_ = false;
}

Output SupervisedStep::operator()(Engine& engine, const Batch& batch) {
  if (needs_plan_) plan(engine, batch);
  if (batch.size() == 0) {
    update_->pass();
    return detail::empty_output();
  }
  std::optional<SyncBatchNorm> synced;
  if (options_.sync_batch_norm) synced.emplace(engine.group(), *update_);
  return planner_.run(batch);
}

EvaluationStep::EvaluationStep(Model model, LossFunction loss, const EvaluationOptions& options)
    : forward_(std::make_shared<detail::ForwardPass>(
          detail::ForwardPass{std::move(model), std::move(loss), options.precision})),
      path_(options.path == StepPath::fused ? StepPath::automatic : options.path) {}

void EvaluationStep::attach(Engine& engine) {
  engine.set_role(Role::evaluator);
  const auto end_run = [this] {
    mode_.reset();
    needs_plan_ = true;
  };
  engine.on(completed | interrupted | exception_raised, end_run, {Stage::step, "evaluation_step"});
}

void EvaluationStep::begin_run(const Batch& batch) {
  mode_ = std::make_unique<EvaluationMode>(std::vector{forward_->model.module()});
  forward_->find_device(batch);
}

void EvaluationStep::plan(Engine& engine) {
  const Model& model = forward_->model;
  const NamedTensors tensors = model.tensors();
  planner_.plan(engine, {.kind = detail::StepRequest::Kind::evaluation,
                         .step = [forward = forward_](const Batch& batch) { return (*forward)(batch); },
                         .preferred = path_,
                         .device = tensors.empty() ? std::nullopt : std::optional(tensors.begin()->tensor.device()),
                         .model = model,
                         .is_fixed = detail::is_fixed(model) && detail::is_bundled(forward_->loss),
                         .replays_on_cpu = path_ == StepPath::graph});
  planner_.tell_engine();
  needs_plan_ = false;
}

Output EvaluationStep::operator()(const Batch& batch) {
  if (batch.size() == 0) return detail::empty_output();
  if (!mode_) begin_run(batch);
  const at::NoGradGuard no_grad;
  return (*forward_)(batch);
}

Output EvaluationStep::operator()(Engine& engine, const Batch& batch) {
  if (batch.size() == 0) return detail::empty_output();
  if (!mode_) begin_run(batch);
  if (needs_plan_) plan(engine);
  const at::NoGradGuard no_grad;
  return planner_.run(batch);
}

SupervisedStep supervised_step(Model model, OptimizerRef optimizer, LossFunction loss,
                               const SupervisedOptions& options) {
  return {std::move(model), std::move(optimizer), std::move(loss), options};
}

EvaluationStep evaluation_step(Model model, LossFunction loss, const EvaluationOptions& options) {
  return {std::move(model), std::move(loss), options};
}

}  // namespace kindling

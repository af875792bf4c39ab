#include <kindling/engine/step/detail/compiled_step.hpp>

#include <ATen/ops/_foreach_add.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/nn/module.h>

#include <kindling/engine/device/detail/op_watcher.hpp>
#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

namespace kindling::detail {
namespace {

// Two draws of dropout may happen to be alike, but a fault stays.
constexpr int comparisons_of_random_step = 4;

void accumulate(const std::vector<at::Tensor>& parameters, std::vector<at::Tensor> gradients) {
  std::vector<at::Tensor> sums;
  std::vector<at::Tensor> terms;
  for (size_t i = 0; i < parameters.size(); ++i) {
    at::Tensor& sum = parameters[i].mutable_grad();
    if (sum.defined()) {
      sums.push_back(sum);
      terms.push_back(std::move(gradients[i]));
    } else {
      sum = std::move(gradients[i]);
    }
  }
  if (!sums.empty()) at::_foreach_add_(sums, terms);
}

Batch first_half(const Batch& batch) {
  Batch half;
  for (const Field& field : batch) half.set({field.name, field.as_tensor().narrow(0, 0, (batch.size() + 1) / 2)});
  return half;
}

}  // namespace

std::shared_ptr<CompiledStep> CompiledStep::of(const std::shared_ptr<const ForwardPass>& forward, Update& update) {
  const auto* module = dynamic_cast<const MayBeCompiled*>(forward->model.module().get());
  if (module == nullptr || !module->compiled_passes) return nullptr;
  return std::make_shared<CompiledStep>(module->compiled_passes, forward, update);
}

bool CompiledStep::takes(const Batch& batch) {
  const auto complain = [this](const std::string& message) {
    if (!std::exchange(has_warned_, true)) warn(message);
  };
  if (!passes_->applies()) {
    report_ = {StepPath::eager,
               "the compiled step does not apply: a handler has changed the model's modes, its hooks or which weights "
               "are frozen"};
    complain(report_.reason);
    return false;
  }
  most_rows_ = std::max(most_rows_, batch.size());
  const std::optional<std::string> condition = passes_->unmet_condition(batch);
  // An epoch's short last batch is not worth a word.
  if (condition && batch.size() == most_rows_)
    complain("some batches are interpreted, because the compiled step needs " + *condition);
  return !condition;
}

std::optional<Output> CompiledStep::run(const Batch& batch) {
  if (!takes(batch)) return std::nullopt;
  Output output;
  at::Tensor count;
  const auto objective = [&](Output outputs) {
    output = forward_->scored(std::move(outputs), batch);
    if (counts_terms(update_)) count = output.count();
    return begin_backward(update_, output["loss"], most_terms(output, batch), count);
  };
  std::vector<at::Tensor> gradients;
  OpWatcher::run_as_operator([&] { gradients = passes_->gradients(batch, objective); });
  std::ranges::for_each(gradients, OpWatcher::announce_made);
  accumulate(passes_->parameters(), std::move(gradients));
  if (count.defined()) count_terms(update_, count);
  update_.end_batch();
  report_ = {StepPath::compiled};
  return output;
}

Trial CompiledStep::with_state_kept(c10::function_ref<Trial()> take) const {
  const std::vector<at::Tensor> state = passes_->state();
  std::vector<at::Tensor> before(state.size());
  std::ranges::transform(state, before.begin(), [](const at::Tensor& each) { return each.detach().clone(); });
  const auto restore = c10::make_scope_exit([&] {
    for (size_t i = 0; i < state.size(); ++i) state[i].detach().copy_(before[i]);
  });
  Trial trial = take();
  trial.output.detach();
  for (const at::Tensor& each : state) trial.state.push_back(each.detach().clone());
  return trial;
}

Trial CompiledStep::compiled_trial(const Batch& batch) const {
  return with_state_kept([&] {
    Trial trial;
    trial.gradients = passes_->gradients(batch, [&](Output outputs) {
      trial.output = forward_->scored(std::move(outputs), batch);
      return trial.output["loss"];
    });
    return trial;
  });
}

Trial CompiledStep::interpreted_trial(const Batch& batch, Precision precision) const {
  return with_state_kept([&] {
    ForwardPass forward = *forward_;
    forward.precision = precision;
    Trial trial{forward(batch)};
    trial.gradients = torch::autograd::grad({trial.output["loss"]}, passes_->parameters());
    return trial;
  });
}

// Generated code rounds in its own way, and draws its own masks. A second run of the model, in full float32 and with
// other masks, shows how much that can change.
BatchCheck CompiledStep::check(const Batch& batch) {
  if (!takes(batch)) return {};
  // In float32, the whole batch might not fit into the memory that mixed precision needs.
  const Batch half = first_half(batch);
  const Batch& rows = forward_->precision == Precision::float32 || passes_->unmet_condition(half) ? batch : half;
  const AllowSync deliberate;
  const KeptGenerator generator(passes_->parameters().front().device());
  std::string mismatch;
  for (int comparison = 0; comparison < comparisons_of_random_step; ++comparison) {
    const Trial expected = interpreted_trial(rows, forward_->precision);
    const Trial other = [&] {
      const FullFloat32 precise;
      const OwnKernels off(false);
      return interpreted_trial(rows, Precision::float32);
    }();
    mismatch = mismatch_of(compiled_trial(rows), expected, &other);
    if (mismatch.empty() || !generator.has_drawn()) break;
  }
  return {true, mismatch};
}

}  // namespace kindling::detail

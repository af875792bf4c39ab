#include <kindling/engine/step/detail/device_fused_runner.hpp>

#include <torch/csrc/autograd/autograd.h>

#include <kindling/engine/data/pass.hpp>
#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/step/detail/fused_runner.hpp>

namespace kindling::detail {

DeviceFusedRunner::DeviceFusedRunner(Engine& engine, StepChoice choice, const StepRequest& request)
    : conditional_(*choice.fused),
      step_(*cuda::device_step_in(conditional_)),
      forward_(request.forward),
      runner_(engine, choice, request, std::make_shared<FusedRunner>(std::move(choice.fused)),
              [this](const Batch& batch) { return check(batch); }) {}

BatchCheck DeviceFusedRunner::check(const Batch& batch) const {
  if (!conditional_.applies()) return {};
  // A transform must run just once. Without one, the step reads a loader's batch in place while nobody has gathered it.
  if (const Pass* pass = pass_of(batch); pass != nullptr && pass->transform) static_cast<void>(batch.begin());
  const Batch used = batch;  // NOLINT(performance-unnecessary-copy-initialization): this one gathers.
  if (!step_.takes(used)) return {};
  const AllowSync deliberate;
  const KeptGenerator generator(step_.parameters().device());
  const auto [output, gradients] = step_.try_out(used);
  // On bad labels or ids, LibTorch's own kernels would end the process's use of the GPU.
  wait_for_faults();

  generator.rewind();
  const FullFloat32 as_the_kernels_compute;
  Trial expected{forward_(used)};
  expected.gradients = torch::autograd::grad({expected.output["loss"]}, step_.parameters().tensors());
  return {true, mismatch_of({output, gradients}, expected)};
}

std::optional<Output> DeviceFusedRunner::run(const Batch& batch) {
  step_.throw_if_faulty();
  return runner_.run(batch);
}

bool DeviceFusedRunner::still_applies() const { return conditional_.applies() && step_.parameters().are_plain(); }

void DeviceFusedRunner::wait_for_faults() const {
  step_.wait();
  step_.throw_if_faulty();
}

}  // namespace kindling::detail

#include <kindling/engine/step/detail/first_batch_check.hpp>

#include <cmath>

#include <ATen/Context.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include <kindling/engine/data/pass.hpp>
#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/device/sync_guard.hpp>
#include <kindling/engine/optim/detail/sparse.hpp>

namespace kindling::detail {
namespace {

constexpr double output_tolerance = 1e-3;
// Rounding may put a ReLU's input or an L1 loss's error on the other side of zero, which changes a gradient by a whole
// term. A faulty kernel changes it by far more.
constexpr double gradient_tolerance = 0.05;

double norm_of(const at::Tensor& tensor) {
  return (tensor.is_sparse() ? with_rows_summed(tensor)._values() : tensor).detach().norm().item<double>();
}

double distance(const at::Tensor& a, const at::Tensor& b) {
  if (!a.is_sparse()) return norm_of(a.sub(b));
  return norm_of(joined_rows(sparse_rows(a._indices()[0], a._values().neg(), a), b));
}

std::string mismatch_of(const cuda::DeviceStep::Trial& trial, const Output& output,
                        const std::vector<at::Tensor>& gradients) {
  double total = 0;
  for (const at::Tensor& gradient : gradients) total = std::hypot(total, norm_of(gradient));
  // The run has diverged in either way, and that is for the NaN guard to report.
  if (!std::isfinite(total + norm_of(output["loss"]))) return {};
  // Where a model fits exactly, its loss and its gradients are nothing but the rounding of its predictions.
  const at::Tensor& prediction = output["prediction"];
  const double floor = 1e-5 * (1 + norm_of(prediction) / std::sqrt(static_cast<double>(prediction.numel())));
  for (const char* name : {"prediction", "loss"}) {
    const double error = distance(trial.output[name], output[name]);
    if (!(error <= output_tolerance * norm_of(output[name]) + floor))
      return c10::str("its ", name, " differs from autograd's by ", error);
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    const double error = distance(trial.gradients[i], gradients[i]);
    if (!(error <= gradient_tolerance * norm_of(gradients[i]) + output_tolerance * total + floor))
      return c10::str("its gradient of shape ", gradients[i].sizes(), " differs from autograd's by ", error);
  }
  return {};
}

}  // namespace

BatchCheck check_against_autograd(cuda::DeviceStep& step, const std::function<Output(const Batch&)>& forward,
                                  const Batch& batch) {
  // A transform must run just once. Without one, the step reads a loader's batch in place while nobody has gathered it.
  if (const Pass* pass = pass_of(batch); pass != nullptr && pass->transform) static_cast<void>(batch.begin());
  const Batch used = batch;  // NOLINT(performance-unnecessary-copy-initialization): this one gathers.
  if (!step.takes(used)) return {};
  const AllowSync deliberate;
  // Not the CPU's generator, from which a thread that loads data may be drawing.
  const std::string device = step.parameters().device().str();
  StateDict generator;
  generator.set(device, save_generators().tensor(device));
  const auto restore_generator = c10::make_scope_exit([&] { load_generators(generator); });
  const cuda::DeviceStep::Trial trial = step.try_out(used);
  // On bad labels or ids, LibTorch's own kernels would end the process's use of the GPU.
  step.wait();
  step.throw_if_faulty();

  load_generators(generator);
  // The kernels compute in full float32. NoTF32Guard would reach neither linear layers nor autograd's thread.
  at::Context& context = at::globalContext();
  const at::Float32Precision before = context.float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL);
  const auto set_precision = [&](at::Float32Precision precision) {
    if (before == at::Float32Precision::TF32)
      context.setFloat32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL, precision);
  };
  const auto restore_precision = c10::make_scope_exit([&] { set_precision(before); });
  set_precision(at::Float32Precision::IEEE);
  const Output output = forward(used);
  const auto gradients = torch::autograd::grad({output["loss"]}, step.parameters().tensors());
  return {true, mismatch_of(trial, output, gradients)};
}

}  // namespace kindling::detail

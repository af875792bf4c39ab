#include <kindling/engine/step/detail/first_batch_check.hpp>

#include <algorithm>
#include <cmath>

#include <ATen/Context.h>

#include <kindling/engine/device/generators.hpp>
#include <kindling/engine/optim/detail/sparse.hpp>

namespace kindling::detail {
namespace {

constexpr double output_tolerance = 1e-3;
// Rounding may put a ReLU's input or an L1 loss's error on the other side of zero, which changes a gradient by a whole
// term. A faulty kernel changes it by far more.
constexpr double gradient_tolerance = 0.05;
constexpr double spreads_allowed = 3;

at::Tensor at_least_float(const at::Tensor& tensor) {
  return tensor.detach().to(c10::promoteTypes(tensor.scalar_type(), at::kFloat));
}

double norm_of(const at::Tensor& tensor) {
  return at_least_float(tensor.is_sparse() ? with_rows_summed(tensor)._values() : tensor).norm().item<double>();
}

double distance(const at::Tensor& a, const at::Tensor& b) {
  if (!a.is_sparse()) return norm_of(at_least_float(a).sub(at_least_float(b)));
  return norm_of(joined_rows(sparse_rows(a._indices()[0], a._values().neg(), a), b));
}

}  // namespace

std::string mismatch_of(const Trial& trial, const Trial& expected, const Trial* other) {
  double total = 0;
  double total_spread = 0;
  for (size_t i = 0; i < expected.gradients.size(); ++i) {
    total = std::hypot(total, norm_of(expected.gradients[i]));
    if (other != nullptr) total_spread = std::hypot(total_spread, distance(other->gradients[i], expected.gradients[i]));
  }
  // The run has diverged in either way, and that is for the NaN guard to report.
  if (!std::isfinite(total + total_spread + norm_of(expected.output["loss"]))) return {};
  // Where a model fits exactly, its loss and its gradients are nothing but the rounding of its predictions.
  const bool has_prediction =
      trial.output.find("prediction") != nullptr && expected.output.find("prediction") != nullptr;
  const at::Tensor& scale = expected.output[has_prediction ? "prediction" : "loss"];
  const double floor = 1e-5 * (1 + norm_of(scale) / std::sqrt(static_cast<double>(scale.numel())));

  std::string mismatch;
  const auto compare = [&](const std::string& what, const auto& part_of, double tolerance, double margin = 0) {
    const at::Tensor wanted = part_of(expected);
    const double norm = norm_of(wanted);
    // A tensor of a few numbers may come out the same by chance, so the spread of all gradients counts too.
    const double spread =
        other == nullptr ? 0 : std::max(distance(part_of(*other), wanted), total > 0 ? total_spread / total * norm : 0);
    const double error = distance(part_of(trial), wanted);
    if (mismatch.empty() && std::isfinite(norm) &&
        !(error <= tolerance * norm + margin + floor + spreads_allowed * spread))
      mismatch = c10::str("its ", what, " differs from autograd's by ", error);
  };
  if (has_prediction)
    compare("prediction", [](const Trial& each) { return each.output["prediction"]; }, output_tolerance);
  compare("loss", [](const Trial& each) { return each.output["loss"]; }, output_tolerance);
  for (size_t i = 0; i < expected.gradients.size(); ++i) {
    compare(
        c10::str("gradient of shape ", expected.gradients[i].sizes()),
        [i](const Trial& each) { return each.gradients[i]; }, gradient_tolerance, output_tolerance * total);
  }
  for (size_t i = 0; i < expected.state.size(); ++i) {
    compare(
        c10::str("buffer of shape ", expected.state[i].sizes()), [i](const Trial& each) { return each.state[i]; },
        gradient_tolerance);
  }
  return mismatch;
}

KeptGenerator::KeptGenerator(at::Device device) : device_(device.str()) {
  saved_.set(device_, save_generators().tensor(device_));
}

void KeptGenerator::rewind() const { load_generators(saved_); }

bool KeptGenerator::has_drawn() const { return !save_generators().tensor(device_).equal(saved_.tensor(device_)); }

FullFloat32::FullFloat32() {
  for (const at::Float32Op kind : {at::Float32Op::MATMUL, at::Float32Op::CONV}) {
    if (at::globalContext().float32Precision(at::Float32Backend::CUDA, kind) != at::Float32Precision::TF32) continue;
    at::globalContext().setFloat32Precision(at::Float32Backend::CUDA, kind, at::Float32Precision::IEEE);
    kinds_.push_back(static_cast<int>(kind));
  }
}

FullFloat32::~FullFloat32() {
  for (const int kind : kinds_) {
    at::globalContext().setFloat32Precision(at::Float32Backend::CUDA, static_cast<at::Float32Op>(kind),
                                            at::Float32Precision::TF32);
  }
}

}  // namespace kindling::detail

#include <kindling/engine/optim/clipping.hpp>

#include <algorithm>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_foreach_clamp_max.h>
#include <ATen/ops/_foreach_clamp_min.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <kindling/engine/device/device.hpp>

namespace kindling {

at::Tensor total_norm(at::TensorList tensors) {
  if (tensors.empty()) return at::zeros({});
  const at::NoGradGuard no_grad;
  std::vector<at::Tensor> norms = at::_foreach_norm(tensors);
  for (at::Tensor& norm : norms) norm = upload(norm, tensors[0].device());
  return at::linalg_vector_norm(at::stack(norms));
}

at::Tensor clip_norm(at::TensorList gradients, double most) {
  const at::NoGradGuard no_grad;
  at::Tensor norm = total_norm(gradients);
  detail::scale_all(gradients, norm.add(1e-6).reciprocal_().mul_(most).clamp_max_(1));
  return norm;
}

void detail::scale_all(at::TensorList gradients, const at::Tensor& factor) {
  if (std::ranges::all_of(gradients, [&](const at::Tensor& each) { return each.device() == factor.device(); })) {
    if (!gradients.empty()) at::_foreach_mul_(gradients, factor);
  } else {
    for (const at::Tensor& gradient : gradients) gradient.mul_(upload(factor, gradient.device()));
  }
}

void clip_value(at::TensorList gradients, double most) {
  if (gradients.empty()) return;
  const at::NoGradGuard no_grad;
  at::_foreach_clamp_min_(gradients, -most);
  at::_foreach_clamp_max_(gradients, most);
}

}  // namespace kindling

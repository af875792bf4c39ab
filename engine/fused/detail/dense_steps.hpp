#pragma once

#include <kindling/engine/fused/dense_step.hpp>

namespace kindling::detail {

/// Each layer's weight and bias, and then those of its norms, without the ones that are undefined.
std::vector<at::Tensor> parameters_of(const DenseStack& stack);

/// `dense_step` for each kind of device. It has checked that the layers fit together.
std::unique_ptr<FusedStep> cpu_dense_step(DenseStack stack, const LossFunction& loss, Update& update);
std::unique_ptr<FusedStep> cuda_dense_step(DenseStack stack, const LossFunction& loss, Update& update);

}  // namespace kindling::detail

#pragma once

#include <vector>

#include <kindling/engine/fused/fused_step.hpp>

namespace kindling::detail::cuda {

/// The recommender's fused step on a device. It takes what the CPU's does, in models/detail/recommender_step.hpp.
std::unique_ptr<FusedStep> recommender_step(const std::vector<at::Tensor>& tables, const at::Tensor& mean,
                                            const LossFunction& loss, Update& update);

}  // namespace kindling::detail::cuda

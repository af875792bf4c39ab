#pragma once

#include <vector>

#include <kindling/engine/fused/fused_step.hpp>

namespace kindling::detail {

/// The recommender's fused CPU step. `tables` are the users' factors and bias, then the items'. The caller has checked
/// that they fit together, that the loss is mse or l1, and that the step can update them directly.
std::unique_ptr<FusedStep> recommender_step(const std::vector<at::Tensor>& tables, const at::Tensor& mean,
                                            const LossFunction& loss, Update& update);

}  // namespace kindling::detail

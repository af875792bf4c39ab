#pragma once

#include <ATen/ops/_foreach_add.h>

#include <kindling/engine/kernels/cpu/detail/fusions.hpp>

namespace kindling::detail {

/// Counts a batch in each of those BatchNorm layers that trains, with one kernel.
template <class Norms>
void count_batch(const Norms& norms) {
  std::vector<at::Tensor> counters;
  for (const auto& norm : norms) {
    if (norm->is_training()) counters.push_back(norm->num_batches_tracked);
  }
  if (!counters.empty()) at::_foreach_add_(counters, 1);
}

/// The fused operator for a BatchNorm layer and ReLU, which the caller may add to. The batch must have been counted.
template <class Norm>
kernels::BatchNormBlock norm_and_relu(Norm& norm, const at::Tensor& input) {
  // Without a momentum, the statistics are the mean over all batches.
  const double momentum = norm.options.momentum() ? *norm.options.momentum()
                                                  : 1 / std::max(1.0, norm.num_batches_tracked.template item<double>());
  return {input,
          norm.weight,
          norm.bias,
          norm.running_mean,
          norm.running_var,
          norm.is_training(),
          momentum,
          norm.options.eps(),
          {},
          "relu"};
}

}  // namespace kindling::detail

#pragma once

#include <kindling/engine/kernels/cpu/detail/fusions.hpp>

namespace kindling::detail {

/// The fused operator for a BatchNorm layer and ReLU, which the caller may add to. It counts the batch.
template <class Norm>
kernels::BatchNormBlock norm_and_relu(Norm& norm, const at::Tensor& input) {
  if (norm.is_training()) norm.num_batches_tracked += 1;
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

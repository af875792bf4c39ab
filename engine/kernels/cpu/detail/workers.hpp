#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

// The memory and the threads of Kindling's own kernels.
namespace kindling::detail {

/// An uninitialized CPU tensor, without the dispatcher's cost.
inline at::Tensor host_tensor(at::IntArrayRef shape, at::ScalarType dtype = at::kFloat) {
  return at::Tensor(at::detail::empty_cpu(shape, dtype));
}

/// Calls `work(i)` for each i below `workers`, on LibTorch's threads.
inline void on_workers(int64_t workers, const c10::function_ref<void(int64_t)>& work) {
  at::parallel_for(0, workers, 1, [&](int64_t begin, int64_t end) {
    for (int64_t worker = begin; worker < end; ++worker) work(worker);
  });
}

}  // namespace kindling::detail

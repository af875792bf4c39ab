#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <kindling/engine/kernels/simd/detail/values.hpp>

// The memory and the threads of Kindling's own kernels.
namespace kindling::detail {

/// An uninitialized CPU tensor, without the dispatcher's cost.
inline at::Tensor host_tensor(at::IntArrayRef shape, at::ScalarType dtype = at::kFloat) {
  return at::Tensor(at::detail::empty_cpu(shape, dtype));
}

/// Whether this is a tensor of float32 or bfloat16 values, which are in the CPU's memory as they are.
[[nodiscard]] inline bool is_plain(const at::Tensor& tensor) {
  return tensor.defined() && (tensor.scalar_type() == at::kFloat || tensor.scalar_type() == at::kBFloat16) &&
         tensor.is_cpu() && tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor._is_zerotensor() &&
         !tensor.is_neg() && tensor.has_storage() && tensor.numel() > 0;
}

[[nodiscard]] inline bool is_plain(const at::Tensor& tensor, at::ScalarType dtype) {
  return is_plain(tensor) && tensor.scalar_type() == dtype;
}

/// The address of such a tensor's first value, without the checks of `data_ptr`. Null for an undefined tensor.
[[nodiscard]] inline simd::Values values_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  return simd::Values{impl.unsafe_storage().mutable_data(), static_cast<int64_t>(impl.itemsize())} +
         impl.storage_offset();
}

[[nodiscard]] inline float* floats_of(const at::Tensor& tensor) { return values_of(tensor).floats(); }

/// Memory that a thread keeps from call to call, so that it is in the cache.
class Scratch {
 public:
  [[nodiscard]] float* floats(int64_t count) {
    if (!tensor_.defined() || tensor_.numel() < count) {
      tensor_ = host_tensor({count});
      std::fill_n(floats_of(tensor_), count, 0.0F);
    }
    return floats_of(tensor_);
  }

 private:
  at::Tensor tensor_;
};

/// Shares `count` items among LibTorch's threads, as `work(first, end)`. An item takes as long as reading and writing
/// `values_each` values.
inline void in_parallel(int64_t count, int64_t values_each, const c10::function_ref<void(int64_t, int64_t)>& work) {
  constexpr int64_t values_per_thread = 16384;
  at::parallel_for(0, count, simd::pieces_of(values_per_thread, std::max<int64_t>(values_each, 1)), work);
}

/// Calls `work(i)` for each i below `workers`, on LibTorch's threads.
inline void on_workers(int64_t workers, const c10::function_ref<void(int64_t)>& work) {
  at::parallel_for(0, workers, 1, [&](int64_t begin, int64_t end) {
    for (int64_t worker = begin; worker < end; ++worker) work(worker);
  });
}

/// The threads that a kernel may use, which inside another's threads is one.
[[nodiscard]] inline int64_t free_threads() { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

}  // namespace kindling::detail

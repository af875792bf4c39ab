// Stands in for the fused block when Highway is not found.
#include <kindling/engine/kernels/cpu/detail/norm_block_kernels.hpp>

namespace kindling::detail {

bool has_norm_block_kernels() { return false; }

std::tuple<at::Tensor, at::Tensor, at::Tensor> norm_block_forward(const at::Tensor&, const at::Tensor&,
                                                                  const at::Tensor&, const at::Tensor&,
                                                                  const at::Tensor&, double, double, int64_t) {
  TORCH_CHECK(false, "Kindling was built without Highway");
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> norm_block_backward(const at::Tensor&, const at::Tensor&,
                                                                   const at::Tensor&, const at::Tensor&, int64_t) {
  TORCH_CHECK(false, "Kindling was built without Highway");
}

}  // namespace kindling::detail

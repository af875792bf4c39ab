#include <algorithm>

#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

namespace kindling::detail {
namespace {

bool is_small_array(const at::Tensor& tensor) {
  return is_plain_float(tensor) && tensor.is_contiguous() && tensor.numel() <= max_own_elements;
}

simd::RowNorm row_norm(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& mean,
                       const at::Tensor& inverse_deviation) {
  return {.rows = mean.numel(),
          .columns = weight.numel(),
          .input = floats_of(input),
          .weight = floats_of(weight),
          .mean = floats_of(mean),
          .inverse_deviation = floats_of(inverse_deviation)};
}

}  // namespace

std::function<void()> layer_norm_kernel(const KernelCall& call) {
  const bool is_forward = call.op->name == "aten::native_layer_norm";
  if (call.autocast || (!is_forward && call.op->name != "aten::native_layer_norm_backward")) return {};
  // It takes only a LayerNorm that has a weight and a bias, and a backward pass that wants all three gradients.
  const std::vector<at::Tensor> in = tensors_in(call.arguments);
  const std::vector<at::Tensor>& out = call.results;
  if (in.size() != (is_forward ? 3 : 6) || !std::ranges::all_of(in, is_small_array) ||
      !std::ranges::all_of(out, is_small_array))
    return {};
  if (is_forward) {
    return [input = in[0], weight = in[1], bias = in[2], out, epsilon = call.arguments.back().toDouble()] {
      simd::normalize_rows(row_norm(input, weight, out[1], out[2]), floats_of(bias), static_cast<float>(epsilon),
                           floats_of(out[0]));
    };
  }
  return [gradient = in[0], input = in[1], mean = in[2], inverse_deviation = in[3], weight = in[4], out] {
    simd::normalize_rows_backward(row_norm(input, weight, mean, inverse_deviation), floats_of(gradient),
                                  floats_of(out[0]), floats_of(out[1]), floats_of(out[2]));
  };
}

}  // namespace kindling::detail

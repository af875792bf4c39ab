// Products of matrices and of stacks of them, and linear layers under autocast.
#include <ATen/ops/_unsafe_view.h>

#include <kindling/engine/kernels/cpu/detail/derivative.hpp>
#include <kindling/engine/kernels/cpu/detail/entries.hpp>
#include <kindling/engine/kernels/cpu/detail/multiply.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/arrays.hpp>

namespace kindling::detail::kernels {
namespace {

// Whether they are matrices, or stacks of them, that can be multiplied. The bias has a row for each product.
bool can_multiply(const Tensor& a, const Tensor& b, const Tensor& bias, int64_t dimensions) {
  if (!is_plain(a) || !is_plain(b) || a.dim() != dimensions || b.dim() != dimensions || a.size(-1) != b.size(-2))
    return false;
  if (dimensions == 3 && a.size(0) != b.size(0)) return false;
  if (!bias.defined()) return true;
  const std::array stacked{b.size(0), int64_t{1}, b.size(-1)};
  return is_plain(bias) && bias.is_contiguous() &&
         bias.sizes() == at::IntArrayRef(stacked).slice(dimensions == 3 ? 0 : 2);
}

Kernel product_kernel(Call& call, const Tensor& a, const Tensor& b, const Tensor& bias, at::ScalarType dtype,
                      bool may_narrow) {
  const std::array shape{a.size(0), a.size(-2), b.size(-1)};
  return [=, c = call.result(at::IntArrayRef(shape).slice(3 - a.dim()), dtype)] {
    const Tensor left = with_unit_stride(a);
    const Tensor right = with_unit_stride(b);
    const Multiplication first{{matrix_of(left)}, {matrix_of(right)}, matrix_of(c), shape[1],
                               shape[2],          a.size(-1),         may_narrow,   values_of(bias)};
    if (a.dim() == 2) return multiply(first);
    const auto multiply_each = [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        Multiplication each = first;
        each.a.matrix.values = first.a.matrix.values + index * left.stride(0);
        each.b.matrix.values = first.b.matrix.values + index * right.stride(0);
        each.c.values = first.c.values + index * first.m * first.n;
        each.bias = first.bias + index * first.n;
        multiply(each);
      }
    };
    shape[0] < free_threads() ? multiply_each(0, shape[0])
                              : in_parallel(shape[0], first.m * simd::padded(first.n) * first.k / 32, multiply_each);
  };
}

// One row through a linear layer. Each of the weight's rows is read once, where it lies.
Kernel row_product_kernel(Call& call, const Tensor& row, const Tensor& b, const Tensor& bias) {
  return [=, c = call.result({1, b.size(1)}, at::kFloat)] {
    in_parallel(b.size(1), b.size(0) / 8, [&](int64_t begin, int64_t end) {
      const float* const offsets = floats_of(bias);
      const float* const input = floats_of(row);
      const float* const weights = floats_of(b);
      float* const output = floats_of(c);
      for (int64_t i = begin, depth = b.size(0), stride = b.stride(1); i < end; ++i)
        output[i] = simd::dot(input, weights + i * stride, depth) + (offsets != nullptr ? offsets[i] : 0);
    });
  };
}

// For mm and bmm, and with `First` of 1 for addmm and baddbmm.
template <int64_t Dimensions, size_t First>
Kernel libtorch_product(Call& call) {
  const Tensor a = call.tensor(First);
  const Tensor b = call.tensor(First + 1);
  const Tensor bias = First > 0 ? call.tensor(0) : Tensor();
  if (First > 0 && (!call[3].toScalar().equal(1) || !call[4].toScalar().equal(1))) return {};
  if (!can_multiply(a, b, bias, Dimensions)) return {};
  const at::ScalarType dtype = a.scalar_type();
  if (b.scalar_type() != dtype || (bias.defined() && bias.scalar_type() != dtype)) return {};
  if (Dimensions == 2 && dtype == at::kFloat && a.size(0) == 1 && a.stride(1) == 1 && b.stride(0) == 1)
    return row_product_kernel(call, a, b, bias);
  // A BLAS reads a large matrix where it lies, if it is needed only once.
  const bool is_vector = std::min(a.size(-2), b.size(-1)) == 1 && a.numel() + b.numel() > (1 << 16) && Dimensions == 2;
  if (is_vector || leaves_products_to_libtorch(dtype)) return {};
  return product_kernel(call, a, b, bias, dtype, dtype == at::kBFloat16);
}

Kernel narrow_product_kernel(Call& call) {
  return product_kernel(call, call.tensor(0), call.tensor(1), call.tensor(2), call[3].toScalarType(),
                        /*may_narrow=*/true);
}

// Under autocast, weights are rounded while they are packed, and gradients are written as float32. So only `a` is
// converted in a pass of its own. As under autocast, that copy is what the backward pass keeps of it.
Tensor narrow_product(const Tensor& a, const Tensor& b, const Tensor& bias, at::ScalarType dtype) {
  const Tensor narrow = a.to(at::kBFloat16);
  const auto backward = [a_type = a.scalar_type(), wants_a = a.requires_grad()](
                            const Tensor& gradient, const Tensors& in, const Tensors& /*kept*/) {
    Tensors results(3);
    if (wants_a) results[0] = narrow_product(gradient, in[1].t(), {}, a_type);
    if (in[1].requires_grad()) {  // It is laid out as the weight is.
      results[1] = in[1].stride(1) == 1 ? narrow_product(in[3].t(), gradient, {}, in[1].scalar_type())
                                        : narrow_product(gradient.t(), in[3], {}, in[1].scalar_type()).t();
    }
    if (in[2].defined() && in[2].requires_grad()) results[2] = gradient.sum(0, /*keepdim=*/false, in[2].scalar_type());
    return results;
  };
  return with_derivative({a, b, bias, b.requires_grad() ? narrow : Tensor()},
                         [&] { return run("kindling::narrow_product", {narrow, b, bias, dtype}); },
                         {.backward = backward, .needs_first_input = false});
}

bool computes_narrowly() { return autocast_type() == at::kBFloat16 && !leaves_products_to_libtorch(at::kBFloat16); }

Tensor linear_under_autocast(const Call& call) {
  const Tensor input = call.tensor(0);
  const Tensor weight = call.tensor(1);
  if (!computes_narrowly() || !is_plain(input) || !is_plain(weight) || input.dim() < 2 || weight.dim() != 2) return {};
  const Tensor rows = input.flatten(0, -2);
  if (!can_multiply(rows, weight.t(), call.tensor(2), 2)) return {};
  at::DimVector shape(input.sizes());
  shape.back() = weight.size(0);
  return at::_unsafe_view(narrow_product(rows, weight.t(), call.tensor(2), at::kBFloat16), shape);
}

Tensor addmm_under_autocast(const Call& call) {
  const bool is_taken = computes_narrowly() && call[3].toScalar().equal(1) && call[4].toScalar().equal(1) &&
                        can_multiply(call.tensor(1), call.tensor(2), call.tensor(0), 2);
  return is_taken ? narrow_product(call.tensor(1), call.tensor(2), call.tensor(0), at::kBFloat16) : Tensor();
}

}  // namespace

Entries product_entries() {
  return {{"aten::mm", libtorch_product<2, 0>},
          {"aten::addmm", libtorch_product<2, 1>},
          {"aten::bmm", libtorch_product<3, 0>},
          {"aten::baddbmm", libtorch_product<3, 1>},
          {.name = "aten::linear", .whole = linear_under_autocast},
          {.name = "aten::addmm", .whole = addmm_under_autocast},
          {"kindling::narrow_product(Tensor a, Tensor b, Tensor? bias, ScalarType dtype) -> Tensor",
           narrow_product_kernel}};
}

}  // namespace kindling::detail::kernels

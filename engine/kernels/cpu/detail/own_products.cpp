#include <algorithm>

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>

#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

namespace kindling::detail {
namespace {

// With more multiplications than this, a BLAS gains more from its threads than it loses in being called.
constexpr int64_t max_multiplications = 1 << 21;
// The same for each product of a stack, which our threads share out too.
constexpr int64_t max_stacked_multiplications = 1 << 24;
constexpr int64_t min_multiplications_per_thread = 1 << 19;

bool is_matrix(const at::Tensor& tensor) { return is_plain_float(tensor) && tensor.dim() == 2; }
bool is_stack(const at::Tensor& tensor) { return is_plain_float(tensor) && tensor.dim() == 3; }

// The first value of one matrix of a stack, or of a tensor that is no stack.
float* matrix_of(const at::Tensor& tensor, int64_t index) {
  return floats_of(tensor) + (tensor.dim() == 3 ? index * tensor.strides()[0] : 0);
}

bool is_one(const c10::IValue& scalar) { return scalar.toScalar().equal(1); }

// Sets the product's B. The kernel needs whole vectors along B's rows, so any other matrix is copied.
void set_right_side(simd::Product& product, const at::Tensor& b, int64_t index) {
  const float* values = matrix_of(b, index);
  const int64_t row_stride = b.stride(-2);
  const int64_t column_stride = b.stride(-1);
  if (column_stride == 1 && product.n % simd::lanes == 0) {
    product.b = values;
    product.b_row_stride = row_stride;
    return;
  }
  thread_local at::TensorBase copy;
  const int64_t stride = simd::padded(product.n);
  if (!copy.defined() || copy.numel() < product.k * stride) {
    copy = at::detail::empty_cpu({product.k * stride}, at::kFloat);
    std::fill_n(copy.mutable_data_ptr<float>(), copy.numel(), 0.0F);
  }
  auto* to = copy.mutable_data_ptr<float>();
  product.b = to;
  product.b_row_stride = stride;
  const bool is_aligned = reinterpret_cast<uintptr_t>(values) % (simd::lanes * sizeof(float)) == 0;
  if (row_stride == 1 && is_aligned && (product.n | product.k | column_stride) % simd::lanes == 0)
    return simd::transpose(values, column_stride, to, stride, product.n, product.k);
  for (int64_t column = 0; column < product.n; ++column) {
    for (int64_t row = 0; row < product.k; ++row)
      to[row * stride + column] = values[row * row_stride + column * column_stride];
  }
}

// c = a b + bias, for matrices or stacks of them. Without `a`, it is a row of ones. `bias` may be undefined too.
std::function<void()> multiplication(const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias,
                                     const at::Tensor& c) {
  if (!is_plain_float(b) || !is_plain_float(c) || !c.is_contiguous()) return {};
  static constexpr float one = 1;
  const simd::Product shape{.a = &one,
                            .a_row_stride = a.defined() ? a.stride(-2) : 0,
                            .a_column_stride = a.defined() ? a.stride(-1) : 0,
                            .b = nullptr,
                            .b_row_stride = 0,
                            .c = nullptr,
                            .c_row_stride = b.size(-1),
                            .m = a.defined() ? a.size(-2) : 1,
                            .n = b.size(-1),
                            .k = b.size(-2),
                            .accumulate = bias.defined()};
  const int64_t multiplications = std::max(shape.m, simd::lanes) * simd::padded(shape.n) * shape.k;
  if (multiplications > (is_stack(b) ? max_stacked_multiplications : max_multiplications)) return {};
  const auto multiply = [=](int64_t first, int64_t end) {
    for (int64_t index = first; index < end; ++index) {
      simd::Product product = shape;
      if (a.defined()) product.a = matrix_of(a, index);
      product.c = floats_of(c) + index * product.m * product.n;
      set_right_side(product, b, index);
      if (bias.defined()) {
        const float* values = matrix_of(bias, index);
        for (int64_t row = 0; row < product.m; ++row) std::copy_n(values, product.n, product.c + row * product.n);
      }
      simd::multiply(product);
    }
  };
  if (!is_stack(b)) return [multiply] { multiply(0, 1); };
  return [=] { at::parallel_for(0, b.size(0), min_multiplications_per_thread / multiplications + 1, multiply); };
}

}  // namespace

std::function<void()> product_kernel(const KernelCall& call) {
  const std::vector<c10::IValue>& arguments = call.arguments;
  const auto tensor = [&](size_t index) -> const at::Tensor& { return arguments[index].toTensor(); };
  if (call.autocast) return {};
  if ((call.op->name == "aten::mm" && is_matrix(tensor(0))) || (call.op->name == "aten::bmm" && is_stack(tensor(0))))
    return multiplication(tensor(0), tensor(1), {}, call.results[0]);
  if (call.op->name == "aten::addmm" && is_matrix(tensor(1)) && is_one(arguments[3]) && is_one(arguments[4])) {
    const at::Tensor& bias = tensor(0);
    const bool is_row =
        is_plain_float(bias) && bias.dim() == 1 && bias.is_contiguous() && bias.size(0) == tensor(2).size(1);
    if (is_row) return multiplication(tensor(1), tensor(2), bias, call.results[0]);
  }
  if (call.op->name == "aten::baddbmm" && is_stack(tensor(1)) && is_one(arguments[3]) && is_one(arguments[4])) {
    const at::Tensor& bias = tensor(0);
    const bool is_row_each = is_plain_float(bias) && bias.is_contiguous() &&
                             bias.sizes() == at::IntArrayRef{tensor(2).size(0), 1, tensor(2).size(2)};
    if (is_row_each) return multiplication(tensor(1), tensor(2), bias, call.results[0]);
  }
  if (call.op->name == "aten::sum.dim_IntList" && is_matrix(tensor(0)) && arguments[1].isIntList() &&
      arguments[1].toIntVector() == std::vector<int64_t>{0})
    return multiplication({}, tensor(0), {}, call.results[0]);
  return {};
}

}  // namespace kindling::detail

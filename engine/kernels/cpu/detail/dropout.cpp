#include <kindling/engine/kernels/cpu/detail/dropout.hpp>

#include <ATen/ops/empty.h>

#include <kindling/engine/kernels/cpu/detail/derivative.hpp>
#include <kindling/engine/kernels/cpu/detail/entries.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>

namespace kindling::detail::kernels {
namespace {

Kernel dropout_kernel(Call& call) {
  const Tensor input = call.tensor(0);
  return [=, seed = call.tensor(1), probability = call[2].toDouble(),
          output = call.result(input.sizes(), input.scalar_type())] {
    const Tensor dense = input.contiguous();
    const simd::Dropout dropout = dropout_of(seed, probability);
    in_parallel(dense.numel(), 1, [&](int64_t first, int64_t end) {
      simd::drop(dropout, first, values_of(dense) + first, values_of(output) + first, end - first);
    });
  };
}

// LibTorch's result has the input's layout, and ours is contiguous.
Tensor whole_dropout(const Call& call) {
  const Tensor input = call.tensor(0);
  const double probability = call[1].toDouble();
  const bool is_taken =
      call[2].toBool() && probability > 0 && probability < 1 && is_plain(input) && input.is_contiguous();
  return is_taken ? dropped(input, new_seed(), probability) : Tensor();
}

}  // namespace

Tensor new_seed() { return at::empty({}, at::kLong).random_(); }

simd::Dropout dropout_of(const Tensor& seed, double probability) {
  if (!seed.defined()) return {};
  return {static_cast<uint64_t>(*seed.const_data_ptr<int64_t>()), probability};
}

Tensor dropped(const Tensor& input, const Tensor& seed, double probability) {
  return with_derivative(
      {input}, [&] { return Tensors{run("kindling::dropout", {input, seed, probability})[0], seed}; },
      {.backward = [probability](const Tensor& gradient, const Tensors& /*inputs*/,
                                 const Tensors& kept) { return Tensors{dropped(gradient, kept[0], probability)}; },
       .needs_first_input = false});
}

Entries dropout_entries() {
  return {{.name = "aten::dropout", .whole = whole_dropout},
          {"kindling::dropout(Tensor input, Tensor seed, float probability) -> Tensor", dropout_kernel}};
}

}  // namespace kindling::detail::kernels

// The activations that take more arithmetic than memory.
#include <kindling/engine/kernels/cpu/detail/entries.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/functions.hpp>

namespace kindling::detail::kernels {
namespace {

using simd::Curve;

// Only GELU has an option.
std::optional<Curve> curve_asked_for(const Call& call, Curve curve) {
  if (curve != Curve::gelu) return curve;
  const std::string_view form = call.arguments().back().toStringView();
  return form == "none" ? Curve::gelu : (form == "tanh" ? std::optional(Curve::gelu_tanh) : std::nullopt);
}

void apply_to_all(simd::Operation operation, const Tensor& a, const Tensor& b, const Tensor& result) {
  in_parallel(result.numel(), 2, [&](int64_t first, int64_t end) {
    simd::apply(operation, {values_of(a) + first}, {values_of(b) + first}, values_of(result) + first, end - first);
  });
}

template <Curve Shape, bool InPlace>
Kernel activation(Call& call) {
  const Tensor input = call.tensor(0);
  const auto curve = curve_asked_for(call, Shape);
  if (!curve || !is_plain(input) || !input.is_non_overlapping_and_dense()) return {};
  return [=, output = InPlace ? call.result_is(input) : call.result_like(input)] {
    apply_to_all({simd::Operation::Kind::curve, *curve}, input, input, output);
  };
}

template <Curve Shape>
Kernel activation_backward(Call& call) {
  const Tensor gradient = call.tensor(0);
  const Tensor saved = call.tensor(1);
  const auto curve = curve_asked_for(call, Shape);
  if (!curve || !is_plain(saved) || !saved.is_non_overlapping_and_dense() || !is_plain(gradient, saved.scalar_type()) ||
      gradient.sizes() != saved.sizes())
    return {};
  return [=, result = call.result_like(saved)] {
    const Tensor& given = gradient.strides() == saved.strides() ? gradient : result.copy_(gradient);
    apply_to_all({simd::Operation::Kind::curve_backward, *curve}, given, saved, result);
  };
}

}  // namespace

Entries activation_entries() {
  return {{"aten::tanh", activation<Curve::tanh, false>},
          {"aten::tanh_", activation<Curve::tanh, true>},
          {"aten::tanh_backward", activation_backward<Curve::tanh>},
          {"aten::sigmoid", activation<Curve::sigmoid, false>},
          {"aten::sigmoid_", activation<Curve::sigmoid, true>},
          {"aten::sigmoid_backward", activation_backward<Curve::sigmoid>},
          {"aten::silu", activation<Curve::silu, false>},
          {"aten::silu_", activation<Curve::silu, true>},
          {"aten::silu_backward", activation_backward<Curve::silu>},
          {"aten::gelu", activation<Curve::gelu, false>},
          {"aten::gelu_backward", activation_backward<Curve::gelu>}};
}

}  // namespace kindling::detail::kernels

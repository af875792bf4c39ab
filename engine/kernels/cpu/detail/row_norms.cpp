// LayerNorm and RMSNorm.
#include <limits>

#include <ATen/ops/rms_norm.h>
#include <c10/util/accumulate.h>

#include <kindling/engine/kernels/cpu/detail/derivative.hpp>
#include <kindling/engine/kernels/cpu/detail/entries.hpp>
#include <kindling/engine/kernels/cpu/detail/sums.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/norms.hpp>

namespace kindling::detail::kernels {
namespace {

// RMSNorm has no mean. The weight and the bias are optional.
struct RowNormTensors {
  Tensor input;
  Tensor weight;
  Tensor mean;
  Tensor inverse_deviation;

  [[nodiscard]] int64_t rows() const { return inverse_deviation.numel(); }
  [[nodiscard]] int64_t columns() const { return input.numel() / rows(); }
  [[nodiscard]] simd::RowNorm part(const Tensor& dense, int64_t first, int64_t end) const {
    return {end - first,
            columns(),
            values_of(dense) + first * columns(),
            floats_of(weight),
            (values_of(mean) + first).floats(),
            floats_of(inverse_deviation) + first};
  }
};

bool can_normalize(const Tensor& input, at::IntArrayRef shape, const Tensor& weight, const Tensor& bias) {
  const auto fits = [&](const Tensor& each) {
    return !each.defined() || (is_plain(each, at::kFloat) && each.is_contiguous() && each.sizes() == shape);
  };
  // Without float32 weights, LibTorch would keep a narrow input's statistics narrow.
  return is_plain(input) && (weight.defined() || input.scalar_type() == at::kFloat) && fits(weight) && fits(bias) &&
         !shape.empty() && input.dim() >= std::ssize(shape) && input.sizes().slice(input.dim() - shape.size()) == shape;
}

Kernel normalization(Call& call, size_t dimensions, const Tensor& weight, const Tensor& bias, double epsilon,
                     bool has_mean) {
  const Tensor input = call.tensor(0);
  const Tensor output = call.result(input.sizes(), input.scalar_type());
  at::DimVector shape(input.sizes());
  std::fill(shape.end() - dimensions, shape.end(), 1);
  const RowNormTensors norm{input, weight, has_mean ? call.result(shape, at::kFloat) : Tensor(),
                            call.result(shape, at::kFloat)};
  return [=] {
    const Tensor dense = input.contiguous();
    in_parallel(norm.rows(), 2 * norm.columns(), [&](int64_t first, int64_t end) {
      simd::normalize_rows(norm.part(dense, first, end), floats_of(bias), static_cast<float>(epsilon),
                           values_of(output) + first * norm.columns());
    });
  };
}

// Each piece of rows has its own sums for the weight and the bias.
Kernel normalization_backward(Call& call, const Tensor& gradient, const RowNormTensors& norm, at::IntArrayRef shape,
                              std::array<bool, 2> wanted) {
  const Tensor input_gradient = call.result(norm.input.sizes(), norm.input.scalar_type());
  std::array<Tensor, 2> sums;
  for (size_t i = 0; i < 2; ++i) sums[i] = wanted[i] ? call.result(shape, at::kFloat) : call.result_is({});
  return [=] {
    constexpr int64_t piece = 64;
    const Tensor dense = norm.input.contiguous();
    const Tensor given = gradient.contiguous();
    const int64_t pieces = simd::pieces_of(norm.rows(), piece);
    const int64_t columns = norm.columns();
    const Tensor parts = host_tensor({2, pieces, columns});
    const auto part = [&](int64_t which, int64_t index) {
      return floats_of(parts) + (which * pieces + index) * columns;
    };
    in_parallel(pieces, 3 * piece * columns, [&](int64_t first, int64_t end) {
      for (int64_t index = first; index < end; ++index) {
        const int64_t row = index * piece;
        for (const int64_t which : {0, 1}) std::fill_n(part(which, index), columns, 0.0F);
        simd::normalize_rows_backward(norm.part(dense, row, std::min(row + piece, norm.rows())),
                                      values_of(given) + row * columns, values_of(input_gradient) + row * columns,
                                      part(0, index), part(1, index));
      }
    });
    for (const int64_t which : {0, 1}) {
      if (wanted[which]) sum_rows({part(which, 0)}, pieces, columns, values_of(sums[which]));
    }
  };
}

Kernel layer_norm(Call& call) {
  const at::DimVector shape = call[1].toDimVector();
  if (!can_normalize(call.tensor(0), shape, call.tensor(2), call.tensor(3))) return {};
  return normalization(call, shape.size(), call.tensor(2), call.tensor(3), call[4].toDouble(), /*has_mean=*/true);
}

Kernel layer_norm_backward(Call& call) {
  const Tensor gradient = call.tensor(0);
  const RowNormTensors norm{call.tensor(1), call.tensor(5), call.tensor(3), call.tensor(4)};
  const at::DimVector shape = call[2].toDimVector();
  const c10::List<bool> wanted = call[7].toBoolList();
  const auto is_statistic = [&](const Tensor& each) {
    return is_plain(each, at::kFloat) && each.is_contiguous() &&
           each.numel() * c10::multiply_integers(shape) == gradient.numel();
  };
  if (!wanted[0] || !can_normalize(norm.input, shape, norm.weight, call.tensor(6)) || !is_plain(gradient) ||
      gradient.sizes() != norm.input.sizes() || !is_statistic(norm.mean) || !is_statistic(norm.inverse_deviation))
    return {};
  return normalization_backward(call, gradient, norm, shape, {wanted[1], wanted[2]});
}

Kernel rms_norm_kernel(Call& call) {
  return normalization(call, 1, call.tensor(1), {}, call[2].toDouble(), /*has_mean=*/false);
}

Kernel rms_norm_backward(Call& call) {
  const RowNormTensors norm{call.tensor(1), call.tensor(2), {}, call.tensor(3)};
  return normalization_backward(call, call.tensor(0), norm, norm.input.size(-1), {norm.weight.defined(), false});
}

Tensor whole_rms_norm(const Call& call) {
  const Tensor input = call.tensor(0);
  const Tensor weight = call.tensor(2);
  const at::DimVector shape = call[1].toDimVector();
  if (shape.size() != 1 || !can_normalize(input, shape, weight, {})) return {};
  const double epsilon = call[3].toOptional<double>().value_or(std::numeric_limits<float>::epsilon());
  return with_derivative(
      {input, weight}, [&] { return run("kindling::rms_norm", {input, weight, epsilon}); },
      {[](const Tensor& gradient, const Tensors& in, const Tensors& kept) {
         return run("kindling::rms_norm_backward", {gradient, in[0], in[1], kept[0]});
       },
       [=](const Tensors& in, const Tensors& /*kept*/) { return at::rms_norm(in[0], shape, in[1], epsilon); }});
}

}  // namespace

Entries row_norm_entries() {
  return {{"aten::native_layer_norm", layer_norm},
          {"aten::native_layer_norm_backward", layer_norm_backward},
          {.name = "aten::rms_norm", .whole = whole_rms_norm},
          {"kindling::rms_norm(Tensor input, Tensor? weight, float eps) -> (Tensor, Tensor)", rms_norm_kernel},
          {"kindling::rms_norm_backward(Tensor gradient, Tensor input, Tensor? weight, Tensor inverse_deviation) -> "
           "(Tensor, Tensor, Tensor)",
           rms_norm_backward}};
}

}  // namespace kindling::detail::kernels

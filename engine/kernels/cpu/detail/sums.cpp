// Sums of rows: the gradients of a bias and of an embedding.
#include <kindling/engine/kernels/cpu/detail/sums.hpp>

#include <span>

#include <c10/util/accumulate.h>

#include <kindling/engine/kernels/cpu/detail/entries.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/arrays.hpp>

namespace kindling::detail::kernels {
namespace {

Kernel sum_of_leading_dimensions(Call& call) {
  const Tensor input = call.tensor(0);
  if (!is_plain(input) || !input.is_contiguous() || !call[1].isIntList()) return {};
  const at::DimVector summed = call[1].toDimVector();
  const at::ScalarType dtype = call[3].isNone() ? input.scalar_type() : call[3].toScalarType();
  if (summed.empty() || std::ssize(summed) >= input.dim() || (dtype != input.scalar_type() && dtype != at::kFloat))
    return {};
  for (int64_t dim = 0; dim < std::ssize(summed); ++dim) {
    if (summed[dim] != dim) return {};
  }
  at::DimVector shape(input.sizes().slice(summed.size()));
  const int64_t columns = c10::multiply_integers(shape);
  if (columns < simd::lanes / 2 && input.numel() > 4096) return {};
  if (call[2].toBool()) shape.insert(shape.begin(), summed.size(), 1);
  return [=, sums = call.result(shape, dtype)] {
    sum_rows(values_of(input), input.numel() / columns, columns, values_of(sums));
  };
}

// Each thread clears and fills its own rows of the table, in the order of the ids.
Kernel embedding_gradient(Call& call) {
  const Tensor gradient = call.tensor(0);
  const Tensor ids = call.tensor(1);
  const int64_t rows = call[2].toInt();
  if (!is_plain(gradient, at::kFloat) || !ids.is_cpu() || ids.scalar_type() != at::kLong || call[4].toBool() ||
      rows < 1 || gradient.dim() == 0 || gradient.numel() != ids.numel() * gradient.size(-1))
    return {};
  const int64_t width = gradient.size(-1);
  return [=, padding = call[3].toInt(), table = call.result({rows, width}, at::kFloat)] {
    const Tensor given = gradient.contiguous();
    const Tensor dense_ids = ids.contiguous();
    const std::span all_ids(dense_ids.const_data_ptr<int64_t>(), dense_ids.numel());
    float* const to = floats_of(table);
    in_parallel(rows, width, [&](int64_t first, int64_t end) {
      std::fill(to + first * width, to + end * width, 0.0F);
      const float* from = floats_of(given);
      for (const int64_t id : all_ids) {
        if (id >= first && id < end && id != padding) simd::add_scaled(from, to + id * width, width, 1);
        from += width;
      }
    });
  };
}

}  // namespace

// Pieces are summed by themselves, and then their sums in the same way.
void sum_rows(simd::Values matrix, int64_t rows, int64_t columns, simd::Values to) {
  constexpr int64_t piece = 128;
  constexpr int64_t stripe = 4096;
  const int64_t pieces = simd::pieces_of(rows, piece);
  const int64_t stripes = simd::pieces_of(columns, stripe);
  const at::Tensor parts = pieces > 1 ? host_tensor({pieces, columns}) : at::Tensor();
  const simd::Matrix from{matrix, columns};
  const simd::Matrix sums{pieces > 1 ? values_of(parts) : to, columns};
  in_parallel(pieces * stripes, std::min(rows, piece) * std::min(columns, stripe) / 2, [&](int64_t first, int64_t end) {
    std::array<float, stripe> sum;
    for (int64_t item = first; item < end; ++item) {
      const int64_t row = item / stripes * piece;
      const int64_t column = item % stripes * stripe;
      const int64_t count = std::min(stripe, columns - column);
      std::fill_n(sum.begin(), count, 0.0F);
      simd::add_rows(from.from(row, column), std::min(piece, rows - row), count, sum.data());
      simd::copy({sum.data()}, sums.from(item / stripes, column).values, count);
    }
  });
  if (pieces > 1) sum_rows(values_of(parts), pieces, columns, to);
}

Entries sum_entries() {
  return {{"aten::sum.dim_IntList", sum_of_leading_dimensions}, {"aten::embedding_dense_backward", embedding_gradient}};
}

}  // namespace kindling::detail::kernels

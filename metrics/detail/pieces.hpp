#pragma once

#include <algorithm>

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>

namespace kindling::detail {

/// Joins the rows that `work(first, end)` gives for those of `like`. A device takes them all at once. The CPU takes
/// about `values_per_thread` at a time, which stay in its cache between the operators.
template <class Work>
at::Tensor joined_over_pieces(const at::Tensor& like, int64_t values_per_thread, const Work& work) {
  const int64_t rows = like.size(0);
  const int64_t step = at::get_num_threads() * (1 + rows * values_per_thread / std::max<int64_t>(like.numel(), 1));
  if (!like.is_cpu() || step >= rows) return work(0, rows);
  // Pieces that were kept for one `cat` would pin the heap, so that each would need fresh memory for its work.
  at::Tensor whole;
  for (int64_t first = 0; first < rows; first += step) {
    const at::Tensor piece = work(first, std::min(first + step, rows));
    if (first == 0) {
      at::DimVector shape(piece.sizes());
      shape.front() = rows;
      whole = piece.new_empty(shape);
    }
    whole.slice(0, first, first + step).copy_(piece);
  }
  return whole;
}

}  // namespace kindling::detail

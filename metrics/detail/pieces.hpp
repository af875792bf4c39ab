#pragma once

#include <algorithm>
#include <vector>

#include <ATen/Parallel.h>
#include <ATen/ops/cat.h>

namespace kindling::detail {

/// Joins what `work(first, end)` gives for the rows of `like`. A device takes them all at once. The CPU takes about
/// `values_per_thread` at a time, which stay in its cache between the operators.
template <class Work>
at::Tensor joined_over_pieces(const at::Tensor& like, int64_t values_per_thread, const Work& work) {
  const int64_t rows = like.size(0);
  const int64_t step = at::get_num_threads() * (1 + rows * values_per_thread / std::max<int64_t>(like.numel(), 1));
  if (!like.is_cpu() || step >= rows) return work(0, rows);
  std::vector<at::Tensor> pieces;
  for (int64_t first = 0; first < rows; first += step) pieces.push_back(work(first, std::min(first + step, rows)));
  return at::cat(pieces);
}

}  // namespace kindling::detail

#pragma once

#include <ATen/core/Tensor.h>

namespace kindling::detail {

/// A sparse gradient's rows, summed by row number. Unlike `coalesce`, this keeps as many entries as there were, so its
/// size does not depend on the values and the host need not wait for it.
struct SummedRows {
  explicit SummedRows(const at::Tensor& sparse_gradient);

  /// Sorted, with repeats.
  at::Tensor ids;
  /// For each entry, the whole sum of its row.
  at::Tensor sums;
  /// For each entry, the place of its row's first entry.
  at::Tensor firsts;
};

/// A gradient of the shape of `parameter`, with `values` in the rows `ids`.
at::Tensor sparse_rows(const at::Tensor& ids, const at::Tensor& values, const at::Tensor& parameter);

/// The sum of two, as one list. Autograd's own sum would coalesce a long list on CUDA, and wait.
at::Tensor joined_rows(const at::Tensor& first, const at::Tensor& second);

/// The same gradient with each row's sum in one entry and zeros in its others, so that its values have its norm.
at::Tensor with_rows_summed(const at::Tensor& sparse_gradient);

}  // namespace kindling::detail

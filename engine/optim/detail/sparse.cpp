#include <kindling/engine/optim/detail/sparse.hpp>

#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/where.h>

#include <kindling/engine/base/error.hpp>

namespace kindling::detail {

SummedRows::SummedRows(const at::Tensor& sparse_gradient) {
  if (!sparse_gradient.is_sparse() || sparse_gradient.sparse_dim() != 1) {
    throw InputError("a sparse gradient must be a list of whole rows, as an embedding's is");
  }
  at::Tensor order;
  std::tie(ids, order) = sparse_gradient._indices()[0].sort(/*stable=*/true, /*dim=*/0, /*descending=*/false);
  firsts = at::searchsorted(ids, ids);
  const at::Tensor values = sparse_gradient._values().index_select(0, order);
  sums = values.new_zeros(values.sizes()).index_add_(0, firsts, values).index_select(0, firsts);
}

at::Tensor sparse_rows(const at::Tensor& ids, const at::Tensor& values, const at::Tensor& parameter) {
  return at::_sparse_coo_tensor_unsafe(ids.unsqueeze(0), values, parameter.sizes(),
                                       values.options().layout(at::kSparse));
}

at::Tensor joined_rows(const at::Tensor& first, const at::Tensor& second) {
  return sparse_rows(at::cat({first._indices()[0], second._indices()[0]}), at::cat({first._values(), second._values()}),
                     first);
}

at::Tensor with_rows_summed(const at::Tensor& sparse_gradient) {
  const SummedRows rows(sparse_gradient);
  std::vector<int64_t> column(rows.sums.dim(), 1);
  column[0] = rows.ids.size(0);
  return sparse_rows(rows.ids,
                     at::where(rows.firsts.eq(at::arange(column[0], rows.firsts.options())).view(column), rows.sums, 0),
                     sparse_gradient);
}

}  // namespace kindling::detail

// Which fields of a batch a fused step can read, on any device.
#pragma once

#include <string_view>

#include <kindling/engine/base/batch.hpp>
#include <kindling/engine/data/dataset.hpp>
#include <kindling/engine/fused/dense_step.hpp>
#include <kindling/engine/kernels/detail/loss_kind.hpp>

namespace kindling::detail {

/// Whether a fused step can decode a loader's column by itself, so that the batch need not be gathered.
inline bool is_readable_in_place(const Column& column) {
  if (column.subset.defined() || column.ragged) return false;
  const at::ScalarType stored = column.values.scalar_type();
  const at::ScalarType delivered = column.dtype.value_or(stored);
  if (delivered == at::kFloat) return stored == at::kByte || (stored == at::kFloat && column.divisor == 1);
  return (delivered == at::kLong || delivered == stored) &&
         (stored == at::kLong || stored == at::kInt || stored == at::kByte);
}

/// Gathers the field. The result is undefined unless it is a dense tensor with a row per sample and no gradient.
inline at::Tensor rows_in_field(const Batch& batch, std::string_view name) {
  const Field* field = batch.find(name);
  if (field == nullptr || field->number) return {};
  const at::Tensor& tensor = field->tensor;
  const bool has_rows = tensor.layout() == at::kStrided && tensor.dim() > 0 && tensor.size(0) == batch.size();
  return has_rows && !tensor.requires_grad() ? tensor : at::Tensor();
}

/// Whether a dense stack can take those fields, which are the CPU's or a device's views of them. Whatever autograd
/// would treat in a special way, or refuse, is left to it.
template <class FieldRows>
bool fits_dense_stack(const DenseStack& stack, LossKind loss, const FieldRows& input, const FieldRows& target) {
  if (input.dtype() != at::kFloat || input.width() != stack.layers.front().weight.size(1)) return false;
  if ((!stack.flattens && input.sample_shape().size() != 1) || target.sample_shape().size() > 1) return false;
  if (loss == LossKind::cross_entropy) return target.width() == 1 && !at::isFloatingType(target.dtype());
  return target.width() == stack.layers.back().weight.size(0);
}

/// The same for a recommender.
template <class FieldRows>
bool fits_recommender(const FieldRows& input, const FieldRows& target) {
  return !at::isFloatingType(input.dtype()) && input.sample_shape() == at::IntArrayRef{2} &&
         target.dtype() == at::kFloat && target.width() == 1 && target.sample_shape().size() <= 1;
}

}  // namespace kindling::detail

#include <kindling/engine/fused/cuda/detail/device_field.hpp>

#include <limits>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/pass.hpp>
#include <kindling/engine/fused/detail/batch_fields.hpp>

namespace kindling::detail::cuda {
namespace {

FieldView::Type type_of(const at::Tensor& values) {
  switch (values.scalar_type()) {
    case at::kFloat: return FieldView::Type::float32;
    case at::kByte: return FieldView::Type::uint8;
    case at::kInt: return FieldView::Type::int32;
    default: return FieldView::Type::int64;
  }
}

}  // namespace

std::optional<DeviceField> DeviceField::of(const Batch& batch, std::string_view name, at::Device device) {
  DeviceField field;
  field.view_.divisor = 1;
  const Pass* pass = batch.has_gathered() ? nullptr : pass_of(batch);
  const Column* column = pass != nullptr && !pass->transform ? find_named(pass->data, name) : nullptr;
  if (column != nullptr && is_readable_in_place(*column) && batch.size() == batch.rows().count) {
    field.values_ = column->values;
    field.dtype_ = column->dtype.value_or(column->values.scalar_type());
    field.view_.order = pass->is_gathered ? nullptr : pass->order.const_data_ptr<int64_t>() + batch.rows().begin;
    field.view_.divisor = static_cast<float>(column->divisor);
  } else {
    const at::Tensor tensor = rows_in_field(batch, name);
    if (!tensor.defined()) return std::nullopt;
    field.values_ = tensor.to(tensor.is_floating_point() ? at::kFloat : at::kLong).contiguous();
    field.dtype_ = tensor.scalar_type();
    field.is_gathered_ = true;
  }
  if (field.values_.device() != device || field.values_.numel() == 0) return std::nullopt;
  const int64_t width = field.values_.numel() / field.values_.size(0);
  if (width > std::numeric_limits<int>::max()) return std::nullopt;
  field.view_.data = field.values_.const_data_ptr();
  field.view_.width = static_cast<int>(width);
  field.view_.type = type_of(field.values_);
  return field;
}

std::pair<Targets, at::Tensor> DeviceField::as_targets(const Batch& batch) const {
  if (is_gathered_ || (dtype_ != at::kFloat && dtype_ != at::kLong))
    return {{view_, nullptr, nullptr}, batch["target"]};
  std::vector<int64_t> shape = values_.sizes().vec();
  shape[0] = batch.size();
  const at::Tensor copy = values_.new_empty(shape, dtype_);
  if (dtype_ == at::kFloat) return {{view_, copy.data_ptr<float>(), nullptr}, copy};
  return {{view_, nullptr, copy.data_ptr<int64_t>()}, copy};
}

}  // namespace kindling::detail::cuda

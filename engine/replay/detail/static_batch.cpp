#include <kindling/engine/replay/detail/static_batch.hpp>

#include <algorithm>

namespace kindling::detail {
namespace {

// Null if the pass has no transform, or one whose code must run for each batch.
const Transform* replayable_transform_of(const Pass& pass) {
  const auto* transform = pass.transform.target<ReplayableTransform>();
  return transform != nullptr ? transform->function.get() : nullptr;
}

// Whether a recording can make the batch's fields from its pass. A handler that has seen one may have changed it.
bool can_be_gathered_again(const Batch& batch) {
  const Pass* pass = pass_of(batch);
  return pass != nullptr && !batch.has_gathered() && (!pass->transform || replayable_transform_of(*pass) != nullptr);
}

bool have_same_form(const at::Tensor& a, const at::Tensor& b) {
  return a.sizes() == b.sizes() && a.dtype() == b.dtype() && a.device() == b.device();
}

bool have_same_columns(const Pass& a, const Pass& b) {
  return a.is_gathered == b.is_gathered && std::ranges::equal(a.data, b.data, [&](const Column& x, const Column& y) {
           const bool has_same_values =
               a.is_gathered ? have_same_form(x.values, y.values)
                             : x.values.is_same(y.values) && x.subset.is_same(y.subset) &&
                                   (!x.ragged || (y.ragged && x.ragged->starts.is_same(y.ragged->starts)));
           return has_same_values && x.name == y.name && x.dtype == y.dtype && x.divisor == y.divisor;
         });
}

// Rows that were uploaded for one batch get a fixed place. Resident data has one already.
Dataset fixed_data_of(const Pass& pass) {
  if (!pass.is_gathered) return pass.data;
  Dataset data;
  for (const Column& column : pass.data) data.add({column.name, column.values.clone(), column.dtype, column.divisor});
  return data;
}

}  // namespace

std::optional<at::Device> StaticBatch::device_of(const Batch& batch) {
  if (can_be_gathered_again(batch)) return pass_of(batch)->order.device();
  if (batch.begin() == batch.end() || batch.payload.has_value()) return std::nullopt;
  const auto is_with_first = [&](const Field& field) {
    return !field.number && field.tensor.layout() == at::kStrided && !field.tensor.requires_grad() &&
           field.tensor.device() == batch.begin()->tensor.device();
  };
  return std::ranges::all_of(batch, is_with_first) ? std::optional(batch.begin()->tensor.device()) : std::nullopt;
}

bool StaticBatch::includes_transform(const Batch& batch) {
  return can_be_gathered_again(batch) && pass_of(batch)->transform;
}

StaticBatch::StaticBatch(const Batch& batch) : gathers_(can_be_gathered_again(batch)) {
  if (batch.rows().source) {  // Even with no columns, it knows its rows' numbers.
    pass_ = std::make_shared<Pass>(gathers_ ? fixed_data_of(*pass_of(batch)) : Dataset(), batch.indices().clone());
    pass_->is_gathered = !gathers_ || pass_of(batch)->is_gathered;
    batch_ = Batch(Rows{pass_, 0, batch.rows().count});
  }
  if (includes_transform(batch)) {
    pass_->transform = pass_of(batch)->transform;
    pass_->key_tensor = pass_->order.new_zeros({1});
  }
  if (!gathers_) {
    for (const Field& field : batch) batch_.set({field.name, field.tensor.clone()});
  }
  if (batch.has_samples()) batch_.set_size(batch.size());
}

bool StaticBatch::fits(const Batch& batch) const {
  if (batch.size() != batch_.size() || can_be_gathered_again(batch) != gathers_ || !batch.rows().source != !pass_)
    return false;
  if (gathers_) {
    const Pass& pass = *pass_of(batch);
    return replayable_transform_of(pass) == replayable_transform_of(*pass_) && have_same_columns(pass, *pass_);
  }
  return !batch.payload.has_value() && std::ranges::equal(batch, batch_, [](const Field& given, const Field& own) {
    return given.name == own.name && !given.number && given.tensor.layout() == at::kStrided &&
           !given.tensor.requires_grad() && have_same_form(given.tensor, own.tensor);
  });
}

void StaticBatch::assign(const Batch& batch) {
  if (pass_) pass_->order.copy_(batch.indices());
  if (!gathers_) {
    for (const Field& field : batch) batch_[field.name].copy_(field.tensor);
    return;
  }
  const Pass& given = *pass_of(batch);
  if (pass_->transform && std::exchange(pass_->key, given.key) != given.key)
    pass_->key_tensor.fill_(static_cast<int64_t>(given.key));
  if (!pass_->is_gathered) return;
  for (const Column& column : given.data) pass_->data[column.name].values.copy_(column.values);
}

Batch StaticBatch::view() const {
  Batch view = batch_;
  if (gathers_) return view;
  // The step may ask for the gradient of its input, which must not stay with the tensor that is copied into.
  for (const Field& field : batch_) view.set({field.name, field.tensor.detach()});
  return view;
}

}  // namespace kindling::detail

#include <kindling/engine/base/batch.hpp>

#include <kindling/engine/base/detail/names.hpp>

namespace kindling {

Batch::Batch(detail::Rows rows) noexcept : rows_(std::move(rows)), gathered_(false) { size_ = rows_.count; }

const Field& Batch::field(std::string_view name) const {
  if (const Field* found = find(name)) return *found;
  throw_missing("the batch", name, names());
}

const Field* Batch::find(std::string_view name) const {
  if (!gathered_ && rows_.source->is_indivisible()) gather_all();
  const Field* found = find_field(name);
  if (found != nullptr || gathered_) return found;
  at::Tensor gathered = rows_.source->gather_field(rows_, name);
  if (!gathered.defined()) return nullptr;
  // Room for all fields at once, so that a reference to one outlives the gathering of the next.
  fields_.reserve(rows_.source->field_count());
  return &fields_.emplace_back(std::string(name), std::move(gathered));
}

const c10::SmallVector<Field, 4>& Batch::gather_all() const {
  if (!gathered_) rows_.source->gather_rest(rows_, fields_);
  gathered_ = true;
  return fields_;
}

std::vector<std::string> Batch::names() const { return detail::names_of(gather_all()); }

at::Tensor Batch::indices() const { return rows_.source ? rows_.source->row_numbers(rows_) : at::Tensor(); }

}  // namespace kindling

#include <kindling/engine/batch.hpp>

#include <kindling/engine/data/pass.hpp>
#include <kindling/engine/detail/names.hpp>

namespace kindling {

Batch::Batch(detail::Rows rows) noexcept : rows_(std::move(rows)), gathered_(false) { size_ = rows_.count; }

const Field& Batch::field(std::string_view name) const {
  if (const Field* found = find(name)) return *found;
  throw_missing("the batch", name, names());
}

const Field* Batch::find(std::string_view name) const {
  if (!gathered_ && rows_.pass->transform) gather_all();
  const Field* found = find_field(name);
  if (found != nullptr || gathered_) return found;
  const Column* column = detail::find_named(rows_.pass->data, name);
  if (column == nullptr) return nullptr;
  // Room for all columns at once, so that a reference to one field outlives the gathering of the next.
  fields_.reserve(rows_.pass->data.column_count());
  return &fields_.emplace_back(column->name, column->decode(detail::gather(*column, rows_)));
}

const c10::SmallVector<Field, 4>& Batch::gather_all() const {
  if (gathered_) return fields_;
  const detail::Pass& pass = *rows_.pass;
  if (pass.transform) {
    Batch whole;
    for (const Column& column : pass.data) whole.set({column.name, column.decode(detail::gather(column, rows_))});
    pass.transform(whole, Randomness(pass.key, indices()));
    for (Field& field : whole.fields_) {
      if (find_field(field.name) == nullptr) fields_.push_back(std::move(field));
    }
  } else {
    for (const Column& column : pass.data) static_cast<void>(find(column.name));
  }
  gathered_ = true;
  return fields_;
}

std::vector<std::string> Batch::names() const { return detail::names_of(gather_all()); }

at::Tensor Batch::indices() const { return rows_.pass ? detail::indices(rows_) : at::Tensor(); }

}  // namespace kindling

#include <kindling/engine/data/pass.hpp>

#include <kindling/engine/base/detail/names.hpp>

namespace kindling::detail {

at::Tensor Pass::gather_field(const Rows& rows, std::string_view name) const {
  const Column* column = find_named(data, name);
  if (column == nullptr) return {};
  // A copy in either case, since decoding and steps may work in place.
  return column->decode(is_gathered ? column->values.clone() : column->gather(row_numbers(rows)));
}

void Pass::gather_rest(const Rows& rows, c10::SmallVector<Field, 4>& into) const {
  const auto is_lacking = [&](const std::string& name) { return find_named(into, name) == nullptr; };
  Batch gathered;
  for (const Column& column : data) {
    if (transform || is_lacking(column.name)) gathered.set({column.name, gather_field(rows, column.name)});
  }
  if (transform) {
    Randomness random(key, row_numbers(rows));
    random.key_tensor_ = key_tensor;
    transform(gathered, random);
  }
  for (const Field& field : gathered) {
    if (is_lacking(field.name)) into.push_back(field);
  }
}

}  // namespace kindling::detail

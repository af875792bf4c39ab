#include <kindling/engine/base/fields.hpp>

#include <ATen/ops/scalar_tensor.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>

namespace kindling {

const at::Tensor& Field::as_tensor() const {
  if (number && !tensor.defined()) tensor = at::scalar_tensor(*number, at::kDouble);
  return tensor;
}

namespace detail {

Fields::Fields(std::initializer_list<Field> fields) {
  for (const Field& field : fields) set(field);
}

void Fields::set(Field field) {
  if (!field.number && !field.tensor.defined()) throw Error("the tensor \"", field.name, "\" is undefined");
  if (Field* existing = find_named(fields_, field.name)) {
    *existing = std::move(field);
  } else {
    fields_.push_back(std::move(field));
  }
}

const Field* Fields::find_field(std::string_view name) const noexcept { return find_named(fields_, name); }

int64_t Fields::leading_size() const {
  for (const Field& field : fields_) {
    if (!field.number && field.tensor.dim() > 0) return field.tensor.size(0);
  }
  return 1;
}

void Fields::throw_missing(const char* owner, std::string_view name, const std::vector<std::string>& known) {
  throw Error(owner, " has no \"", name, "\"; it has ", known.empty() ? "no fields" : join(known));
}

double Fields::number_in(const Field& field) {
  if (field.number) return *field.number;
  throw Error("\"", field.name, "\" is a tensor, not a plain number; use operator[] or a metric to get at it");
}

}  // namespace detail
}  // namespace kindling

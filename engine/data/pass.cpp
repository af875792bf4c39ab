#include <kindling/engine/data/pass.hpp>

#include <algorithm>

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

namespace kindling::augment {

Transform compose(std::vector<Transform> transforms) {
  std::erase_if(transforms, [](const Transform& transform) { return !transform; });
  if (transforms.empty()) return {};
  const bool is_replayable = std::ranges::all_of(
      transforms, [](const Transform& each) { return each.target<detail::ReplayableTransform>() != nullptr; });
  Transform all = [steps = std::move(transforms)](Batch& batch, const Randomness& random) {
    for (const Transform& step : steps) step(batch, random);
  };
  return is_replayable ? replayable(std::move(all)) : all;
}

Transform replayable(Transform transform) {
  if (!transform) return {};
  return detail::ReplayableTransform{std::make_shared<const Transform>(std::move(transform))};
}

}  // namespace kindling::augment

#include <kindling/handlers/detail/value_json.hpp>

#include <nlohmann/json.hpp>

namespace kindling::detail {

nlohmann::ordered_json as_json(const Value& value) {
  if (value.is_number()) return value.number();
  auto list = nlohmann::ordered_json::array();
  for (const at::Tensor& element : value.tensor().unbind()) list.push_back(as_json(Value(element)));
  return list;
}

}  // namespace kindling::detail

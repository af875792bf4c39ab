#include <kindling/engine/base/state_dict.hpp>

#include <c10/core/InferenceMode.h>
#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>

namespace kindling {

void StateDict::set(const std::string& name, const at::Tensor& tensor) {
  const c10::InferenceMode ordinary_tensors(false);
  tensors_.add(name, tensor.defined() ? tensor.detach().clone() : tensor);
}

void StateDict::set(const std::string& name, Scalar value) { values_.insert_or_assign(name, std::move(value)); }

void StateDict::set_json(const std::string& name, const nlohmann::json& value) { set(name, value.dump()); }

void StateDict::nest(const std::string& name, const StateDict& child) {
  const std::string prefix = name.empty() ? "" : name + '/';
  for (const auto& [key, tensor] : child.tensors_) tensors_.add(prefix + key, tensor);
  for (const auto& [key, value] : child.values_) set(prefix + key, value);
}

template <class T>
const T& StateDict::get(std::string_view name, const char* kind) const {
  const auto found = values_.find(name);
  if (found == values_.end()) throw InputError("\"", name, "\" is missing from what was saved");
  if (const T* value = std::get_if<T>(&found->second)) return *value;
  throw InputError("the saved \"", name, "\" is not ", kind);
}

const at::Tensor& StateDict::tensor(std::string_view name) const { return tensors_[name]; }
bool StateDict::flag(std::string_view name) const { return get<bool>(name, "true or false"); }
int64_t StateDict::integer(std::string_view name) const { return get<int64_t>(name, "an integer"); }
double StateDict::number(std::string_view name) const { return get<double>(name, "a floating-point number"); }
const std::string& StateDict::text(std::string_view name) const { return get<std::string>(name, "text"); }

nlohmann::json StateDict::json(std::string_view name) const {
  auto value = nlohmann::json::parse(text(name), nullptr, /*allow_exceptions=*/false);
  if (value.is_discarded()) throw InputError("the saved \"", name, "\" is not JSON");
  return value;
}

StateDict StateDict::child(const std::string& name) const {
  const std::string prefix = name + '/';
  StateDict result;
  for (const auto& [key, tensor] : tensors_) {
    if (key.starts_with(prefix)) result.tensors_.add(key.substr(prefix.size()), tensor);
  }
  for (const auto& [key, value] : values_) {
    if (key.starts_with(prefix)) result.set(key.substr(prefix.size()), value);
  }
  return result;
}

StateDict StateDict::on_host() const {
  StateDict result;
  for (const auto& [key, tensor] : tensors_) result.tensors_.add(key, tensor.cpu());
  result.values_ = values_;
  return result;
}

bool StateDict::contains(std::string_view name) const { return tensors_.contains(name) || values_.contains(name); }

}  // namespace kindling

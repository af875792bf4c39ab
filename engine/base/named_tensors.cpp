#include <kindling/engine/base/named_tensors.hpp>

#include <ATen/core/grad_mode.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>

namespace kindling {

NamedTensors::NamedTensors(std::initializer_list<NamedTensor> tensors) {
  for (const auto& [name, tensor] : tensors) add(name, tensor);
}

NamedTensors::NamedTensors(const std::vector<at::Tensor>& tensors) {
  for (const auto& tensor : tensors) add(std::to_string(size()), tensor);
}

void NamedTensors::add(std::string name, at::Tensor tensor) {
  if (!tensor.defined()) throw InputError("tensor \"", name, "\" is undefined");
  if (!index_.emplace(name, items_.size()).second) throw InputError("two tensors are named \"", name, "\"");
  items_.push_back({std::move(name), std::move(tensor)});
}

const at::Tensor& NamedTensors::operator[](std::string_view name) const {
  const auto found = index_.find(name);
  if (found == index_.end()) {
    throw InputError("there is no tensor \"", name, "\"; ", detail::suggest(name, detail::names_of(items_)));
  }
  return items_[found->second].tensor;
}

bool NamedTensors::contains(std::string_view name) const { return index_.contains(name); }

void detail::require_fit(const NamedTensors& into, const NamedTensors& source) {
  for (const auto& [name, tensor] : into) {
    if (!source.contains(name) && name.starts_with(detail::extra_state)) continue;
    if (!source.contains(name)) throw InputError("tensor \"", name, "\" is missing from what was saved");
    if (source[name].sizes() != tensor.sizes()) {
      throw InputError("tensor \"", name, "\" has shape ", tensor.sizes(), ", but was saved with shape ",
                       source[name].sizes());
    }
  }
  for (const auto& item : source) {
    if (!into.contains(item.name))
      throw InputError("the saved tensor \"", item.name, "\" has no place to be loaded into");
  }
}

void NamedTensors::copy_from(const NamedTensors& source) const {
  detail::require_fit(*this, source);
  const at::NoGradGuard no_grad;
  for (const auto& [name, tensor] : items_) {
    if (source.contains(name)) tensor.copy_(source[name]);
  }
}

}  // namespace kindling

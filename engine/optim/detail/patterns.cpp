#include <kindling/engine/optim/detail/patterns.hpp>

#include <algorithm>

#include <kindling/engine/base/detail/names.hpp>

namespace kindling::detail {

NamedTensors head_of(const NamedTensors& parameters) {
  NamedTensors head;
  if (parameters.empty()) return head;
  const std::string& last = std::prev(parameters.end())->name;
  const std::string layer = last.substr(0, last.rfind('.') + 1);
  for (const auto& [name, tensor] : parameters) {
    // Names without a dot do not tell which of them form a layer, but for "weight" and "bias".
    if (layer.empty() ? name == last || (name == "weight" && last == "bias") : name.starts_with(layer))
      head.add(name, tensor);
  }
  return head;
}

NamedTensors matching(const std::string& pattern, const NamedTensors& tensors, const NamedTensors& parameters) {
  const NamedTensors head = head_of(parameters);
  const std::string within = pattern + ".*";
  NamedTensors chosen;
  for (const auto& [name, tensor] : tensors) {
    if (pattern == "backbone" ? !head.contains(name) : matches(pattern, name) || matches(within, name))
      chosen.add(name, tensor);
  }
  return chosen;
}

bool holds_tensor(const NamedTensors& tensors, const at::Tensor& tensor) {
  return std::ranges::any_of(tensors, [&](const NamedTensor& each) { return each.tensor.is_same(tensor); });
}

std::string suggest_pattern(const std::string& pattern, const NamedTensors& tensors) {
  if (pattern == "backbone") return "the model has no backbone, only a last layer";
  // The layers that lie as deep as the pattern reaches.
  const auto dots = std::ranges::count(pattern, '.');
  std::vector<std::string> known{"backbone"};
  for (const NamedTensor& each : tensors) {
    size_t end = each.name.find('.');
    for (int64_t i = 0; i < dots && end != std::string::npos; ++i) end = each.name.find('.', end + 1);
    std::string layer = each.name.substr(0, end);
    if (std::ranges::count(known, layer) == 0) known.push_back(std::move(layer));
  }
  return suggest(pattern, known);
}

}  // namespace kindling::detail

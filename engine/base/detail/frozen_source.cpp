#include <kindling/engine/base/detail/frozen_source.hpp>

#include <torch/nn/module.h>

namespace kindling::detail {

FrozenSource* frozen_source_of(const Model& model) { return dynamic_cast<FrozenSource*>(model.module().get()); }

NamedTensors without_unsaved(const Model& model, const NamedTensors& tensors) {
  const FrozenSource* source = frozen_source_of(model);
  NamedTensors kept;
  for (const auto& [name, tensor] : tensors) {
    if (source == nullptr || !source->unsaved.contains(name)) kept.add(name, tensor);
  }
  return kept;
}

void load_saved(const Model& model, const NamedTensors& into, const NamedTensors& saved) {
  FrozenSource* source = frozen_source_of(model);
  if (source == nullptr) return into.copy_from(saved);
  NamedTensors wanted;
  for (const auto& [name, tensor] : into) {
    if (saved.contains(name) || !source->frozen.contains(name)) wanted.add(name, tensor);
  }
  require_fit(wanted, saved);
  for (const auto& [name, tensor] : wanted) {
    if (!saved.contains(name) || saved[name].is_same(tensor) || source->unsaved.erase(name) == 0) continue;
    // It may have been narrowed, as nothing was to save it.
    if (saved[name].element_size() > tensor.element_size()) tensor.set_data(tensor.to(saved[name].scalar_type()));
  }
  wanted.copy_from(saved);
}

}  // namespace kindling::detail

#include <kindling/apps/trainer/run_folder/weights_file.hpp>

#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/engine/base/detail/frozen_source.hpp>
#include <kindling/engine/io/safetensors.hpp>

namespace kindling::trainer::detail {

void write_run_weights(const std::filesystem::path& folder, const Model& model) {
  const NamedTensors tensors = kindling::detail::without_unsaved(model, model.tensors());
  constexpr std::string_view prefix = kindling::detail::extra_state;
  NamedTensors weights;
  NamedTensors state;
  for (const auto& [name, tensor] : tensors)
    name.starts_with(prefix) ? state.add(name.substr(prefix.size()), tensor) : weights.add(name, tensor);
  // The weights come last, as a folder that has them counts as trained.
  if (!state.empty()) write_safetensors(folder / run_file::state, {state});
  Safetensors file{weights, {{"format", "pt"}}};
  if (tensors.size() < model.tensors().size()) file.metadata[kindling::detail::frozen_in_key] = run_file::model_source;
  write_safetensors(folder / run_file::weights, file);
}

NamedTensors read_run_weights(const std::filesystem::path& folder) {
  NamedTensors tensors = read_safetensors(folder / run_file::weights).tensors;
  if (!std::filesystem::exists(folder / run_file::state)) return tensors;
  const Safetensors state = read_safetensors(folder / run_file::state);
  for (const auto& [name, tensor] : state.tensors) tensors.add(kindling::detail::extra_state + name, tensor);
  return tensors;
}

}  // namespace kindling::trainer::detail

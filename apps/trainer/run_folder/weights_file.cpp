#include <kindling/apps/trainer/run_folder/weights_file.hpp>

#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/engine/io/safetensors.hpp>

namespace kindling::trainer::detail {

void write_run_weights(const std::filesystem::path& folder, const NamedTensors& tensors) {
  constexpr std::string_view prefix = kindling::detail::extra_state;
  NamedTensors weights;
  NamedTensors state;
  for (const auto& [name, tensor] : tensors)
    name.starts_with(prefix) ? state.add(name.substr(prefix.size()), tensor) : weights.add(name, tensor);
  // The weights come last, as a folder that has them counts as trained.
  if (!state.empty()) write_safetensors(folder / run_file::state, {state});
  write_safetensors(folder / run_file::weights, {weights, {{"format", "pt"}}});
}

NamedTensors read_run_weights(const std::filesystem::path& folder) {
  NamedTensors tensors = read_safetensors(folder / run_file::weights).tensors;
  if (!std::filesystem::exists(folder / run_file::state)) return tensors;
  const Safetensors state = read_safetensors(folder / run_file::state);
  for (const auto& [name, tensor] : state.tensors) tensors.add(kindling::detail::extra_state + name, tensor);
  return tensors;
}

}  // namespace kindling::trainer::detail

#pragma once

#include <filesystem>

#include <kindling/engine/base/model.hpp>

// A run's model.safetensors has just what Python's `load_state_dict` expects. Any other state lies in a file beside it.
namespace kindling::trainer::detail {

void write_run_weights(const std::filesystem::path& folder, const Model& model);
[[nodiscard]] NamedTensors read_run_weights(const std::filesystem::path& folder);

}  // namespace kindling::trainer::detail

#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <kindling/apps/trainer/section.hpp>
#include <kindling/engine/base/model.hpp>
#include <kindling/models/import_options.hpp>

namespace kindling::trainer::detail {

/// Reads a model's "weights", "renames" and "freeze". The result applies them to a new model, and returns what it did,
/// a line each, for the plan. Its errors name their place in the config.
std::function<std::vector<std::string>(const Model&)> starting_weights_keys(Section& model);

/// Reads "widen" and "allow_one_mode", for a model that Python has saved.
ImportOptions import_keys(Section& model);

/// Reads "weights" alone.
std::optional<std::filesystem::path> weights_key(Section& model);

}  // namespace kindling::trainer::detail

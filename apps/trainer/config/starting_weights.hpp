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

/// What has been done to a new model.
struct StartingWeights {
  /// A line each, for the plan.
  std::vector<std::string> notes;
  /// The parameters that are frozen for the first epochs only, and the number of those.
  std::vector<at::Tensor> thawing;
  int64_t frozen_epochs = 0;
};

/// Reads a model's "weights", "renames", "freeze" and "freeze_epochs". The result applies them to a new model. Its
/// errors name their place in the config.
std::function<StartingWeights(const Model&)> starting_weights_keys(Section& model);

/// Reads "widen" and "allow_one_mode", for a model that Python has saved.
ImportOptions import_keys(Section& model);

/// Reads "weights" alone.
std::optional<std::filesystem::path> weights_key(Section& model);

}  // namespace kindling::trainer::detail

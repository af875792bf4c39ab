#pragma once

#include <vector>

#include <kindling/apps/trainer/config/sweep_options.hpp>
#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

/// For each trial, an object with its values under the dotted keys. With no parameters there is one trial.
std::vector<Json> trial_settings(const SweepOptions& options, const Document& config, const Registry& registry);

}  // namespace kindling::trainer::detail

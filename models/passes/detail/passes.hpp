#pragma once

#include <map>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace kindling::detail::pt2 {

/// In the order in which they run.
[[nodiscard]] std::vector<std::string> pass_names();

/// Rewrites a graph of an archive into one that gives the same results sooner, but for their rounding. Returns how many
/// places each pass has changed, if any.
std::map<std::string, int> run_passes(nlohmann::json& graph, const std::vector<std::string>& skipped);

}  // namespace kindling::detail::pt2

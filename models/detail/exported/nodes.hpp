#pragma once

#include <kindling/models/detail/exported/graph.hpp>

namespace kindling::detail::pt2 {

/// What a node sees of the graph that is being read.
struct Surroundings {
  const std::map<std::string, size_t>& slots;
  const Modes& modes;
  /// Is added to.
  ModeUse& mode_use;
  int depth;
};

/// Resolves a node's operator and its arguments. Throws if either is unknown, or if the operator is not allowed.
[[nodiscard]] Node make_node(const nlohmann::json& call, const Surroundings& graph);

}  // namespace kindling::detail::pt2

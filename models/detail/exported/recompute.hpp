#pragma once

#include <functional>
#include <string>
#include <vector>

#include <kindling/models/detail/exported/arguments.hpp>

namespace kindling::detail::pt2 {

/// The ranges of a graph's nodes that are the model's repeated blocks, such as "encoder.layer.3". `layers` has the
/// dotted name of the layer that calls each node.
[[nodiscard]] std::vector<std::pair<size_t, size_t>> repeated_blocks(const std::vector<std::string>& layers);

/// Returns what `block` does, but autograd keeps only the inputs, and runs the block again in the backward pass with
/// the same random numbers. `changed` has the places of the inputs that the block writes to, which it does only once.
[[nodiscard]] Stack run_recomputed(const Stack& inputs, const std::vector<size_t>& changed,
                                   std::function<Stack(Stack)> block);

}  // namespace kindling::detail::pt2

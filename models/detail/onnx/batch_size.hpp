#pragma once

#include <array>

#include <kindling/models/detail/onnx/graph.hpp>

namespace kindling::detail::onnx {

/// A model is traced at these batch sizes. The first two give a rule for each size, and the third checks it.
inline constexpr std::array<int64_t, 3> traced_batch_sizes{2, 3, 7};

/// The graph for any batch size, from those for the traced ones. It reads the size off the input of that name.
Graph with_free_batch_size(const std::array<Graph, 3>& traces, const std::string& input);

}  // namespace kindling::detail::onnx

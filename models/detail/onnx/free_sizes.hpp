#pragma once

#include <vector>

#include <kindling/models/detail/onnx/graph.hpp>

namespace kindling::detail::onnx {

/// A model's graph for one batch size, and one length of its sequences.
struct Trace {
  int64_t batch_size;
  int64_t length;
  Graph graph{};
};

/// The traces that are needed, still empty. With a `longest` of 0, the length is fixed.
[[nodiscard]] std::vector<Trace> traces_for(int64_t longest);

/// The graph for any batch size, and any length up to the longest. It reads them off the input of that name.
[[nodiscard]] Graph with_free_sizes(const std::vector<Trace>& traces, const std::string& input);

[[nodiscard]] bool has_same_values(const at::Tensor& a, const at::Tensor& b);

}  // namespace kindling::detail::onnx

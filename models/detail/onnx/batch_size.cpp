#include <kindling/models/detail/onnx/batch_size.hpp>

#include <algorithm>

#include <ATen/ops/arange.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/tensor.h>

#include <kindling/engine/base/error.hpp>

namespace kindling::detail::onnx {
namespace {

// One constant in each of the traces.
using Versions = std::array<at::Tensor, 3>;

[[noreturn]] void refuse_dependence(const char* what) {
  throw InputError("the model cannot be exported to ONNX: ", what,
                   "; in evaluation mode it must treat each sample alone, and draw no random numbers");
}

bool has_same_values(const at::Tensor& a, const at::Tensor& b) {
  if (a.sizes() != b.sizes()) return false;
  return a.equal(b) || a.eq(b).logical_or(a.isnan().logical_and(b.isnan())).all().item<bool>();
}

// Integers that are `base + slope * batch size`.
struct Linear {
  explicit Linear(const Versions& versions) {
    constexpr auto& sizes = traced_batch_sizes;
    if (versions[0].scalar_type() != at::kLong) refuse_dependence("it computes other numbers for another batch size");
    slope = versions[1].sub(versions[0]);
    base = versions[0].sub(slope, sizes[0]);
    if (!base.add(slope, sizes[2]).equal(versions[2]))
      refuse_dependence("a size is not proportional to the batch size");
  }

  [[nodiscard]] Value at(const Value& batch_size) const {
    return batch_size * batch_size.graph->constant(slope) + batch_size.graph->constant(base);
  }

  at::Tensor base;
  at::Tensor slope;
};

// A constant whose shape depends on the batch size: a mask that all samples share, or the samples' numbers.
Value stretched(const Versions& versions, const Value& batch_size) {
  Graph& graph = *batch_size.graph;
  Versions shapes;
  std::ranges::transform(versions, shapes.begin(), [](const at::Tensor& each) { return at::tensor(each.sizes()); });
  const Linear shape(shapes);
  at::Tensor first = versions.back();
  int64_t varying = 0;
  for (int64_t dimension = 0; dimension < first.dim(); ++dimension) {
    if (versions[0].size(dimension) != versions[1].size(dimension)) first = first.narrow(varying = dimension, 0, 1);
  }
  if (std::ranges::all_of(versions,
                          [&](const at::Tensor& each) { return has_same_values(first.expand_as(each), each); }))
    return graph.constant(first).op("Expand", {shape.at(batch_size)});

  if (first.scalar_type() != at::kLong) refuse_dependence("it computes other numbers for another batch size");
  const at::Tensor step = versions.back().narrow(varying, 1, 1).sub(first);
  Integers along(first.dim(), 1);
  along[varying] = -1;
  for (const at::Tensor& each : versions) {
    if (step.sizes() != first.sizes() || !first.add(at::arange(each.size(varying)).view(along).mul(step)).equal(each))
      refuse_dependence("it computes other numbers for another batch size");
  }
  const Value count = shape.at(batch_size).op("Gather", {batch_size.like(varying)});
  return batch_size.like(0).op("Range", {count, 1.0}).reshape(along) * graph.constant(step) + graph.constant(first);
}

}  // namespace

Graph with_free_batch_size(const std::array<Graph, 3>& traces, const std::string& input) {
  const Graph& model = traces.front();
  if (traces[1].nodes != model.nodes || traces[2].nodes != model.nodes)
    refuse_dependence("it takes other steps for another batch size");
  std::map<std::string, bool> is_only_reshape_target;
  for (const Node& node : model.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i)
      is_only_reshape_target.try_emplace(node.inputs[i], true).first->second &= node.type == "Reshape" && i == 1;
  }

  Graph graph{.names_given = model.names_given};
  const Value shape = graph.add("Shape", {input}, at::kLong);
  const Value batch_size = shape.op("Gather", {0.0});
  for (const auto& [name, constant] : model.constants) {
    const Versions versions{constant, traces[1].constants.at(name), traces[2].constants.at(name)};
    if (constant.dim() != versions[1].dim() || constant.dim() != versions[2].dim())
      refuse_dependence("it takes other steps for another batch size");
    if (constant.sizes() != versions[1].sizes() || constant.sizes() != versions[2].sizes()) {
      graph.nodes.push_back({"Identity", {stretched(versions, batch_size).name}, name});
    } else if (has_same_values(constant, versions[1]) && has_same_values(constant, versions[2])) {
      graph.constants[name] = constant;
    } else if (const Linear rule(versions);
               is_only_reshape_target[name] && rule.slope.count_nonzero().item<int64_t>() == 1) {
      graph.constants[name] = constant.masked_fill(rule.slope.ne(0), -1);
    } else {
      graph.nodes.push_back({"Identity", {rule.at(batch_size).name}, name});
    }
  }
  graph.nodes.insert(graph.nodes.end(), model.nodes.begin(), model.nodes.end());
  return graph;
}

}  // namespace kindling::detail::onnx

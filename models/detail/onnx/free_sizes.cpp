#include <kindling/models/detail/onnx/free_sizes.hpp>

#include <algorithm>

#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>

#include <kindling/engine/base/error.hpp>

namespace kindling::detail::onnx {
namespace {

// One constant in each of the traces.
using Versions = std::vector<at::Tensor>;

[[noreturn]] void refuse_dependence(const char* what) {
  throw InputError("the model cannot be exported to ONNX: ", what,
                   "; in evaluation mode it must treat each sample alone, and draw no random numbers");
}

struct FreeSizes {
  const std::vector<Trace>& traces;
  Value batch_size;
  /// It is 0 if it is fixed.
  Value length;
};

// Integers that are `base + by_batch * batch size + by_length * length + by_both * batch size * length`. The first
// traces give them, and the others check them.
struct SizeFormula {
  SizeFormula(const Versions& versions, const std::vector<Trace>& traces) {
    if (versions[0].scalar_type() != at::kLong) refuse_dependence("it computes other numbers for another batch size");
    const int64_t batch_size = traces[0].batch_size;
    const int64_t length = traces[0].length;
    const at::Tensor with_a_sample = versions[1].sub(versions[0]);
    const at::Tensor with_a_token = length > 0 ? versions[2].sub(versions[0]) : with_a_sample.mul(0);
    by_both = length > 0 ? versions[3].sub(versions[2]).sub(with_a_sample) : with_a_token;
    by_batch = with_a_sample.sub(by_both, length);
    by_length = with_a_token.sub(by_both, batch_size);
    base = versions[0].sub(with_a_sample, batch_size).sub(by_length, length);
    for (size_t i = 0; i < traces.size(); ++i) {
      const at::Tensor per_sample = by_batch.add(by_both, traces[i].length);
      if (!base.add(per_sample, traces[i].batch_size).add(by_length, traces[i].length).equal(versions[i]))
        refuse_dependence("a size is not proportional to the batch size");
    }
  }

  [[nodiscard]] at::Tensor follows_batch() const { return by_batch.ne(0).logical_or(by_both); }
  [[nodiscard]] at::Tensor varies() const { return follows_batch().logical_or(by_length); }

  [[nodiscard]] Value at(const FreeSizes& sizes) const {
    Graph& graph = *sizes.batch_size.graph;
    const auto line = [&](const at::Tensor& start, const at::Tensor& slope) {
      return slope.any().item<bool>() ? sizes.length * graph.constant(slope) + graph.constant(start)
                                      : graph.constant(start);
    };
    return sizes.batch_size * line(by_batch, by_both) + line(base, by_length);
  }

  at::Tensor base;
  at::Tensor by_batch;
  at::Tensor by_length;
  at::Tensor by_both;
};

// A constant whose shape varies: a mask that all samples share, the samples' numbers, or a table of positions. The last
// trace's is cut to the length, and repeated or continued for each sample.
Value stretched(const Versions& versions, const FreeSizes& sizes) {
  Graph& graph = *sizes.batch_size.graph;
  Versions shapes;
  for (const at::Tensor& each : versions) shapes.push_back(at::tensor(each.sizes()));
  const SizeFormula shape(shapes, sizes.traces);
  at::Tensor first = versions.back();
  std::optional<int64_t> samples;
  for (int64_t d = 0; d < first.dim(); ++d) {
    if (shape.follows_batch()[d].item<bool>()) first = first.narrow(samples.emplace(d), 0, 1);
  }
  const bool counts =
      samples && first.scalar_type() == at::kLong && !first.expand_as(versions.back()).equal(versions.back());
  const at::Tensor step = counts ? versions.back().narrow(*samples, 1, 1).sub(first) : at::Tensor();
  Integers along(first.dim(), 1);
  if (counts) along[*samples] = -1;
  for (const at::Tensor& each : versions) {
    at::Tensor made = counts ? first.add(at::arange(each.size(*samples)).view(along).mul(step)) : first;
    for (int64_t d = 0; d < made.dim(); ++d) made = made.slice(d, 0, each.size(d));
    // A function such as the cosine may round otherwise at the end of a row.
    const bool is_near =
        each.is_floating_point() && made.expand_as(each).allclose(each, 1e-6, 1e-6, /*equal_nan=*/true);
    if (!is_near && !has_same_values(made.expand_as(each), each))
      refuse_dependence("it computes other numbers for another batch size");
  }

  const Value wanted = shape.at(sizes);
  const auto cut = [&](const at::Tensor& longest) {
    const Value whole = graph.constant(longest);
    return shape.by_length.any().item<bool>() ? whole.op("Slice", {Integers(longest.dim(), 0), wanted}) : whole;
  };
  if (!counts) return cut(first).op("Expand", {wanted});
  const Value count = wanted.op("Gather", {wanted.like(*samples)});
  return wanted.like(0).op("Range", {count, 1.0}).reshape(along) * cut(step) + cut(first);
}

}  // namespace

bool has_same_values(const at::Tensor& a, const at::Tensor& b) {
  if (a.sizes() != b.sizes()) return false;
  return a.is_same(b) || a.equal(b) || a.eq(b).logical_or(a.isnan().logical_and(b.isnan())).all().item<bool>();
}

std::vector<Trace> traces_for(int64_t longest) {
  if (longest == 0) return {{2, 0}, {3, 0}, {7, 0}};
  const int64_t short_length = std::min<int64_t>(longest - 1, 5);
  return {{2, short_length},
          {3, short_length},
          {2, short_length + 1},
          {3, short_length + 1},
          {7, std::min<int64_t>(longest, 11)},
          {2, longest}};
}

Graph with_free_sizes(const std::vector<Trace>& traces, const std::string& input) {
  const Graph& model = traces.front().graph;
  if (std::ranges::any_of(traces, [&](const Trace& each) { return each.graph.nodes != model.nodes; }))
    refuse_dependence("it takes other steps for another batch size");
  std::map<std::string, bool> is_only_reshape_target;
  for (const Node& node : model.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i)
      is_only_reshape_target.try_emplace(node.inputs[i], true).first->second &= node.type == "Reshape" && i == 1;
  }

  Graph graph{.names_given = model.names_given};
  const Value shape = graph.add("Shape", {input}, at::kLong);
  const FreeSizes sizes{traces, shape.op("Gather", {0.0}),
                        traces[0].length > 0 ? shape.op("Gather", {1.0}) : shape.like(0)};
  for (const auto& [name, constant] : model.constants) {
    Versions versions;
    for (const Trace& each : traces) versions.push_back(each.graph.constants.at(name));
    const auto in_all = [&](const auto& holds) { return std::ranges::all_of(versions, holds); };
    if (!in_all([&](const at::Tensor& each) { return each.dim() == versions[0].dim(); }))
      refuse_dependence("it takes other steps for another batch size");
    if (!in_all([&](const at::Tensor& each) { return each.sizes() == versions[0].sizes(); })) {
      graph.nodes.push_back({"Identity", {stretched(versions, sizes).name}, name});
    } else if (in_all([&](const at::Tensor& each) { return has_same_values(each, versions[0]); })) {
      graph.constants[name] = constant;
    } else if (const SizeFormula rule(versions, traces);
               is_only_reshape_target[name] && rule.varies().count_nonzero().item<int64_t>() == 1) {
      graph.constants[name] = constant.masked_fill(rule.varies(), -1);
    } else {
      graph.nodes.push_back({"Identity", {rule.at(sizes).name}, name});
    }
  }
  graph.nodes.insert(graph.nodes.end(), model.nodes.begin(), model.nodes.end());
  return graph;
}

}  // namespace kindling::detail::onnx

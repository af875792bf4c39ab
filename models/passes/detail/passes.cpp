#include <kindling/models/passes/detail/passes.hpp>

#include <algorithm>
#include <numbers>

#include <nlohmann/json.hpp>

#include <kindling/models/passes/detail/rewriter.hpp>

namespace kindling::detail::pt2 {
namespace {

using nlohmann::json;
using Inputs = std::vector<std::pair<std::string, json>>;

// With fewer classes, the logits take little memory and time.
constexpr int64_t fewest_classes_in_pieces = 1024;
constexpr int64_t float32_number = 7;

json call_of(const char* target, const Inputs& inputs) {
  json call{{"target", target}, {"inputs", json::array()}};
  for (const auto& [name, argument] : inputs) call["inputs"].push_back({{"name", name}, {"arg", argument}});
  return call;
}

// Those of these arguments that the node is given.
Inputs inputs_among(const json& node, std::initializer_list<const char*> names, Inputs inputs = {}) {
  for (const char* name : names) {
    if (const json* argument = argument_of(node, name)) inputs.emplace_back(name, *argument);
  }
  return inputs;
}

bool is_default(const json& node, const char* name, const json& usual) {
  const json* argument = argument_of(node, name);
  return argument == nullptr || argument->begin().value() == usual;
}

Pattern times(Pattern a, Pattern b) { return Pattern::call({"mul.Tensor"}, {std::move(a), std::move(b)}); }
Pattern plus(Pattern a, Pattern b) { return Pattern::call({"add.Tensor"}, {std::move(a), std::move(b)}); }
Pattern power(Pattern a, double exponent) { return Pattern::call({"pow.Tensor_Scalar"}, {std::move(a), exponent}); }

// GPT-2 and T5 spell out GELU's approximation by tanh.
int fuse_gelu(Rewriter& graph) {
  const Pattern inner =
      times(plus("x", times(power("x", 3), 0.044715)), std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return graph.replace(
      times(times("x", 0.5), plus(Pattern::call({"tanh.default"}, {inner}), 1)), [](const Match& match) {
        return call_of("torch.ops.aten.gelu.default", {{"self", match["x"]}, {"approximate", {{"as_string", "tanh"}}}});
      });
}

// So do Llama and T5 with RMSNorm.
int fuse_rms_norm(Rewriter& graph) {
  const Pattern mean = Pattern::call({"mean.dim"}, {power("x", 2), "dim", "keepdim"});
  const Pattern normalized = times("x", Pattern::call({"rsqrt.default"}, {plus(mean, "eps")}));
  const auto as_operator = [&](const Match& match) {
    const auto shape = graph.shape_of(match["x"]);
    if (!shape || shape->empty() || shape->back() < 0 || match["dim"] != json{{"as_ints", json::array({-1})}} ||
        match["keepdim"] != json{{"as_bool", true}} || !match["eps"].contains("as_float"))
      return json();
    const std::vector width{shape->back()};
    Inputs inputs{{"input", match["x"]}, {"normalized_shape", {{"as_ints", width}}}, {"eps", match["eps"]}};
    if (match.parts.contains("weight")) {
      if (graph.shape_of(match["weight"]) != width) return json();
      inputs.emplace_back("weight", match["weight"]);
    }
    return call_of("torch.ops.aten.rms_norm.default", inputs);
  };
  const int weighted = graph.replace(times("weight", Pattern::through({"to.dtype"}, normalized)), as_operator);
  return weighted + graph.replace(normalized, as_operator);
}

bool is_one_of(const json* node, std::initializer_list<std::string_view> beginnings) {
  return node != nullptr &&
         std::ranges::any_of(beginnings, [&](auto each) { return operator_of(*node).starts_with(each); });
}

bool may_copy(const json* view) { return is_one_of(view, {"view", "reshape", "flatten", "unflatten"}); }

// The tensor whose memory an argument may share. It is the result of a reshape if `stops_at_reshape`.
json base_of(const Rewriter& graph, const json& argument, bool stops_at_reshape) {
  const json* source = graph.source_of(argument);
  const bool is_view = is_one_of(source, {"slice", "select", "narrow", "transpose", "permute", "movedim", "squeeze",
                                          "unsqueeze", "alias", "detach", "to.", "contiguous", "dropout", "expand"}) ||
                       (!stops_at_reshape && may_copy(source));
  return is_view ? base_of(graph, source->at("inputs").at(0).at("arg"), stops_at_reshape) : argument;
}

// The fused operator keeps the residual for its backward pass, so nothing may change that afterwards.
bool is_written_later(const Rewriter& graph, const json& argument, size_t place) {
  const json& nodes = graph.graph().at("nodes");
  return std::any_of(nodes.begin() + static_cast<ptrdiff_t>(place) + 1, nodes.end(), [&](const json& node) {
    return !node.is_null() && is_in_place(node) &&
           base_of(graph, node.at("inputs").at(0).at("arg"), false) == base_of(graph, argument, false);
  });
}

json as_batch_norm_block(const Rewriter& graph, const Match& match) {
  Inputs inputs = inputs_among(
      match["norm"], {"input", "weight", "bias", "running_mean", "running_var", "training", "momentum", "eps"});
  if (match.parts.contains("residual")) {
    if (!match["residual"].contains("as_tensor") || is_written_later(graph, match["residual"], match.places[0]))
      return {};
    inputs.emplace_back("residual", match["residual"]);
  }
  if (match.parts.contains("activation")) {
    const json& node = match["activation"];
    std::string name(operator_of(node));
    name.erase(name.find_first_of("_."));
    if (name == "hardtanh" &&
        (!is_default(node, "min_val", 0) || node.at("inputs").size() != 3 || !is_default(node, "max_val", 6)))
      return {};
    inputs.emplace_back("activation", json{{"as_string", name == "hardtanh" ? "relu6" : name}});
  }
  if (match.parts.contains("pool")) {
    if (!is_default(match["pool"], "dilation", {1, 1}) || !is_default(match["pool"], "ceil_mode", false)) return {};
    inputs = inputs_among(match["pool"], {"kernel_size", "stride", "padding"}, inputs);
  }
  return call_of("kindling_fused::batch_norm_block", inputs);
}

int fuse_batch_norm(Rewriter& graph) {
  const auto activation = [](const Pattern& input) {
    std::vector<std::string> operators;
    for (const std::string name : {"relu", "relu6", "hardtanh", "hardswish", "silu"})
      operators.insert(operators.end(), {name + ".default", name + "_.default"});
    return Pattern::call(operators, {input}, "activation");
  };
  const Pattern norm = Pattern::call({"batch_norm.default"}, {}, "norm");
  const Pattern sum = Pattern::call({"add.Tensor", "add_.Tensor"}, {norm, "residual"});
  const Pattern other_sum = plus("residual", norm);
  int count = 0;
  for (const Pattern& pattern : {Pattern::call({"max_pool2d.default"}, {activation(norm)}, "pool"), activation(sum),
                                 activation(other_sum), activation(norm), sum, other_sum})
    count += graph.replace(pattern, [&](const Match& match) { return as_batch_norm_block(graph, match); });
  return count;
}

// It applies only to a graph that does not also return the logits.
int fuse_linear_cross_entropy(Rewriter& graph) {
  const auto reshaped = [](const Pattern& inner) {
    return Pattern::through({"to.dtype", "to.dtype_layout", "to.device", "view.default", "reshape.default",
                             "flatten.using_ints", "contiguous.default", "alias.default"},
                            inner);
  };
  const auto as_operator = [&](const Match& match) {
    // The fused operator takes the softmax of 16-bit logits in float32 too.
    if (match.parts.contains("cast") && !is_default(match["cast"], "dtype", float32_number)) return json();
    const json& loss = match["loss"];
    const auto weight = graph.shape_of(match["weight"]);
    const auto rows = graph.shape_of(*argument_of(loss, "self"));
    const json* class_weights = argument_of(loss, "weight");
    if (!weight || weight->size() != 2 || weight->front() < fewest_classes_in_pieces || !rows || rows->size() != 2 ||
        rows->back() != weight->front() || (class_weights != nullptr && !class_weights->contains("as_none")) ||
        !is_default(loss, "reduction", 1) || !is_default(loss, "label_smoothing", 0))
      return json();
    return call_of(
        "kindling_fused::linear_cross_entropy",
        inputs_among(loss, {"target", "ignore_index"}, inputs_among(match["layer"], {"input", "weight", "bias"})));
  };
  const Pattern logits = reshaped(Pattern::call({"linear.default"}, {"input", "weight"}, "layer"));
  int count = 0;
  for (const Pattern& each : {logits, reshaped(Pattern::call({"to.dtype"}, {logits}, "cast"))})
    count += graph.replace(Pattern::call({"cross_entropy_loss.default"}, {each, "target"}, "loss"), as_operator);
  return count;
}

// With another layout, a reshaped tensor may be a copy, and a write to it would be lost.
bool depends_on_layout(const Rewriter& graph, const json& node, bool is_inner = false) {
  if (is_one_of(&node, {"as_strided", "sym_stride", "view_as_", "view.dtype"})) return true;
  if (is_in_place(node))
    return is_inner || may_copy(graph.source_of(base_of(graph, node.at("inputs").at(0).at("arg"), true)));
  return std::ranges::any_of(node.at("inputs"), [&](const json& input) {
    const auto inner = input.at("arg").find("as_graph");
    return inner != input.at("arg").end() && std::ranges::any_of(inner->at("graph").at("nodes"), [&](const json& each) {
             return depends_on_layout(graph, each, true);
           });
  });
}

// The layers after a convolution keep its layout. The model's outputs get the usual one back.
int make_channels_last(Rewriter& graph) {
  json& nodes = graph.graph().at("nodes");
  if (std::ranges::any_of(nodes, [&](const json& node) { return !node.is_null() && depends_on_layout(graph, node); }))
    return 0;
  int count = 0;
  for (size_t place = 0; place < nodes.size(); ++place) {
    if (nodes[place].is_null() || !operator_of(nodes[place]).starts_with("conv2d.")) continue;
    graph.pass_through("kindling_fused::channels_last", "input", place, nodes[place].at("inputs").at(0).at("arg"));
    ++count;
  }
  for (json& output : graph.graph().at("outputs")) {
    if (count > 0 && graph.shape_of(output).value_or(std::vector<int64_t>()).size() > 2)
      graph.pass_through("torch.ops.aten.contiguous.default", "self", nodes.size(), output);
  }
  return count;
}

constexpr std::array<std::pair<const char*, int (*)(Rewriter&)>, 5> passes{
    {{"gelu", fuse_gelu},
     {"rms_norm", fuse_rms_norm},
     {"batch_norm", fuse_batch_norm},
     {"linear_cross_entropy", fuse_linear_cross_entropy},
     {"channels_last", make_channels_last}}};

}  // namespace

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  names.reserve(passes.size());
  for (const auto& [name, pass] : passes) names.emplace_back(name);
  return names;
}

std::map<std::string, int> run_passes(json& graph, const std::vector<std::string>& skipped) {
  Rewriter rewriter(graph);
  std::map<std::string, int> counts;
  for (const auto& [name, pass] : passes) {
    if (const int count = std::ranges::count(skipped, name) > 0 ? 0 : pass(rewriter); count > 0) counts[name] = count;
  }
  rewriter.finish();
  return counts;
}

}  // namespace kindling::detail::pt2

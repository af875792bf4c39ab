#include <kindling/models/detail/exported/graph.hpp>

#include <algorithm>
#include <ranges>
#include <set>
#include <span>

#include <ATen/core/jit_type.h>
#include <ATen/ops/_foreach_add.h>
#include <nlohmann/json.hpp>
#include <torch/nn/module.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/models/detail/exported/nodes.hpp>
#include <kindling/models/detail/exported/recompute.hpp>

namespace kindling::detail::pt2 {
namespace {

constexpr int max_depth = 16;

// The metadata lists the modules that were running, each as "key,dotted name,class", with semicolons between them.
std::string layer_of(const nlohmann::json& node) {
  const auto metadata = node.find("metadata");
  const std::string stack = metadata == node.end() ? "" : metadata->value("nn_module_stack", "");
  const std::string last = stack.substr(stack.rfind(';') + 1);
  const size_t begin = last.find(',') + 1;
  return last.substr(begin, last.find(',', begin) - begin);
}

std::string call_name(const std::string& target, const std::string& layer) {
  return layer.empty() ? target : c10::str(target, " in ", layer);
}

void store_results(const Node& node, Stack& stack, Frame& frame) {
  size_t count = 0;
  const auto store = [&](c10::IValue value) {
    if (count < node.results.size() && node.results[count]) frame.slots[*node.results[count]] = std::move(value);
    ++count;
  };
  for (c10::IValue& result : stack) {
    if (result.isList()) {
      std::ranges::for_each(result.toListRef(), store);
    } else {
      store(std::move(result));
    }
  }
  if (count != node.results.size() && std::ranges::any_of(node.results, [](auto slot) { return slot.has_value(); }))
    throw InputError("it gives ", count, " results, but gave ", node.results.size(), " when the model was exported");
}

}  // namespace

Graph::Graph(const nlohmann::json& graph, const Modes& modes, int depth) : inputs_(graph.at("inputs").size()) {
  if (depth > max_depth) throw InputError("the graphs are nested more than ", max_depth, " deep");
  if (modes.owners.size() != inputs_)
    throw InputError("a graph takes ", inputs_, " inputs, but is given ", modes.owners.size());
  std::map<std::string, size_t> slots;
  for (const nlohmann::json& input : graph.at("inputs")) {
    for (const std::string& name : names_in(input)) slots[name] = bases_.size();
    bases_.push_back(bases_.size());
  }
  for (const nlohmann::json& call : graph.at("nodes")) {
    const std::string target = call.at("target");
    // It holds a tensor to the dtype and the device of the export, which mixed precision and a GPU both change.
    if (target == "torch.ops.aten._assert_tensor_metadata.default") continue;
    const std::string layer = layer_of(call);
    try {
      nodes_.push_back(make_node(call, {slots, modes, mode_use_, depth}));
    } catch (const InputError& error) {
      throw InputError(call_name(target, layer), ": ", error.what());
    }
    nodes_.back().target = target;
    nodes_.back().layer = layer;
    add_results(call.at("outputs"), slots, nodes_.back());
  }
  for (const nlohmann::json& output : graph.at("outputs")) {
    ArgumentReader reader(slots);
    outputs_.push_back(reader.read(output, c10::AnyType::get()));
    output_slots_.push_back(reader.slots_read());
  }
  gather_counters();
  plan_releases();
}

void Graph::gather_counters() {
  std::vector<int> uses(bases_.size());
  for (const Node& node : nodes_) {
    for (const size_t slot : node.reads) ++uses[bases_[slot]];
  }
  for (const size_t slot : output_slots_ | std::views::join) ++uses[bases_[slot]];
  const auto is_unread_counter = [&](const Node& node) {
    return node.counts_for != nullptr && uses[node.reads.front()] == 1;
  };
  std::ranges::copy_if(nodes_, std::back_inserter(counters_), is_unread_counter);
  std::erase_if(nodes_, is_unread_counter);
}

void Graph::add_results(const nlohmann::json& outputs, std::map<std::string, size_t>& slots, Node& node) {
  const bool shares_memory = node.access != Node::Access::reads_values && node.access != Node::Access::reads_shape;
  for (const nlohmann::json& output : outputs) {
    for (const std::string& name : names_in(output)) {
      node.results.push_back(name.empty() ? std::nullopt : std::optional(bases_.size()));
      if (name.empty()) continue;
      slots[name] = bases_.size();
      const size_t source = node.access == Node::Access::views_each ? node.results.size() - 1 : 0;
      bases_.push_back(shares_memory && source < node.reads.size() ? bases_[node.reads[source]] : bases_.size());
    }
  }
}

void Graph::plan_releases() {
  std::vector<bool> is_needed(bases_.size());
  for (const auto& slots : output_slots_) {
    for (const size_t slot : slots) is_needed[slot] = true;
  }
  for (Node& node : std::views::reverse(nodes_)) {
    const auto release_unless_needed = [&](size_t slot) {
      if (!is_needed[slot]) node.releases.push_back(slot);
      is_needed[slot] = true;
    };
    for (const auto slot : node.results) {
      if (slot) release_unless_needed(*slot);
    }
    std::ranges::for_each(node.reads, release_unless_needed);
  }
}

Stack Graph::run(Stack inputs, c10::Device device) const {
  Frame frame{std::move(inputs), device};
  frame.slots.resize(bases_.size());
  std::vector<at::Tensor> counts;
  for (const Node& counter : counters_) {
    if (counter.counts_for->is_training()) counts.push_back(frame.slots[counter.reads.front()].toTensor());
  }
  if (!counts.empty()) at::_foreach_add_(counts, 1);
  size_t done = 0;
  for (const Block& block : at::GradMode::is_enabled() ? std::span(recomputed_) : std::span<const Block>()) {
    run_nodes(std::exchange(done, block.end), block.begin, frame);
    run_block(block, frame);
  }
  run_nodes(done, nodes_.size(), frame);
  Stack results;
  for (const Argument& output : outputs_) results.push_back(output(frame));
  return results;
}

void Graph::run_nodes(size_t begin, size_t end, Frame& frame) const {
  Stack stack;
  for (const Node& node : std::span(nodes_).subspan(begin, end - begin)) {
    try {
      stack.clear();
      for (const Argument& argument : node.arguments) stack.push_back(argument(frame));
      node.call(stack, frame.device);
      store_results(node, stack, frame);
    } catch (const std::exception&) {
      throw InputError(call_name(node.target, node.layer), " failed: ", describe(std::current_exception()));
    }
    for (const size_t slot : node.releases) frame.slots[slot] = c10::IValue();
  }
}

void Graph::run_block(const Block& block, Frame& frame) const {
  Stack inputs;
  for (const size_t slot : block.inputs) inputs.push_back(frame.slots[slot]);
  Stack outputs = run_recomputed(inputs, block.changed, [this, &block, device = frame.device](Stack given) {
    Frame own{Stack(bases_.size()), device};
    for (size_t i = 0; i < given.size(); ++i) own.slots[block.inputs[i]] = std::move(given[i]);
    run_nodes(block.begin, block.end, own);
    given.clear();
    for (const size_t slot : block.outputs) given.push_back(std::move(own.slots[slot]));
    return given;
  });
  for (size_t i = 0; i < outputs.size(); ++i) frame.slots[block.outputs[i]] = std::move(outputs[i]);
  for (size_t node = block.begin; node < block.end; ++node) {
    for (const size_t slot : nodes_[node].releases) frame.slots[slot] = c10::IValue();
  }
}

std::optional<Graph::Block> Graph::block_of(size_t begin, size_t end) const {
  std::set<size_t> inputs;
  std::set<size_t> made;
  std::set<size_t> changed_here;
  std::set<size_t> changed_later;
  for (size_t place = begin; place < nodes_.size(); ++place) {
    const Node& node = nodes_[place];
    for (const size_t slot : node.changes) (place < end ? changed_here : changed_later).insert(bases_[slot]);
    if (place >= end) continue;
    std::ranges::copy_if(node.reads, std::inserter(inputs, inputs.end()),
                         [&](size_t slot) { return !made.contains(slot); });
    for (const auto slot : node.results) {
      if (slot) made.insert(*slot);
    }
    for (const size_t slot : node.releases) made.erase(slot);
  }
  Block block{begin, end, {inputs.begin(), inputs.end()}, {made.begin(), made.end()}};
  for (size_t i = 0; i < block.inputs.size(); ++i) {
    const size_t slot = block.inputs[i];
    if (slot < inputs_ && changed_here.contains(slot)) {
      block.changed.push_back(i);
    } else if (changed_here.contains(bases_[slot]) || changed_later.contains(bases_[slot])) {
      return std::nullopt;
    }
  }
  // Autograd would not know that two outputs are views of each other.
  const auto is_written_alias = [&](size_t slot) {
    return changed_later.contains(bases_[slot]) &&
           std::ranges::count(made, bases_[slot], [&](size_t each) { return bases_[each]; }) > 1;
  };
  return std::ranges::any_of(made, is_written_alias) ? std::nullopt : std::optional(block);
}

int64_t Graph::recompute_blocks() {
  std::vector<std::string> layers;
  std::ranges::transform(nodes_, std::back_inserter(layers), &Node::layer);
  recomputed_.clear();
  for (const auto& [begin, end] : repeated_blocks(layers)) {
    if (const auto block = block_of(begin, end)) recomputed_.push_back(*block);
  }
  return std::ssize(recomputed_);
}

std::vector<bool> Graph::inputs_read_outside(const std::vector<std::string>& operators) const {
  std::vector<bool> is_read(bases_.size());
  for (const Node& node : nodes_) {
    const auto is_called = [&](const std::string& each) { return node.target.starts_with("torch.ops.aten." + each); };
    if (node.access == Node::Access::reads_shape || std::ranges::any_of(operators, is_called)) continue;
    for (const size_t slot : node.reads) is_read[slot] = true;
  }
  for (const size_t slot : output_slots_ | std::views::join) is_read[slot] = true;
  is_read.resize(inputs_);
  return is_read;
}

bool Graph::depends_on(size_t output, size_t input) const {
  std::vector<bool> is_reached(bases_.size());
  is_reached.at(input) = true;
  const auto has_it = [&](size_t slot) -> bool { return is_reached[bases_[slot]]; };
  for (const Node& node : nodes_) {
    if (node.access == Node::Access::reads_shape || std::ranges::none_of(node.reads, has_it)) continue;
    // A view that is cut by another tensor's shape, as by `view_as`, has none of that tensor's values.
    if (node.access == Node::Access::views || node.access == Node::Access::views_each) continue;
    if (node.access == Node::Access::writes) is_reached[bases_[node.reads.front()]] = true;
    for (const auto slot : node.results) {
      if (slot) is_reached[bases_[*slot]] = true;
    }
  }
  return std::ranges::any_of(output_slots_.at(output), has_it);
}

bool Graph::writes(size_t input) const {
  const auto changes_it = [&](const Node& node) {
    return std::ranges::any_of(node.changes, [&](size_t slot) { return bases_[slot] == input; });
  };
  return std::ranges::any_of(nodes_, changes_it) || std::ranges::any_of(counters_, changes_it);
}

}  // namespace kindling::detail::pt2

#include <kindling/models/detail/exported/nodes.hpp>

#include <algorithm>

#include <ATen/core/dispatch/Dispatcher.h>
#include <nlohmann/json.hpp>
#include <torch/nn/module.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/device/precision.hpp>
#include <kindling/models/detail/exported/archive.hpp>
#include <kindling/models/detail/exported/scalar_operators.hpp>

// From ATen/autocast_mode.h, which includes all of ATen.
namespace at::autocast {
TORCH_API void set_autocast_dtype(at::DeviceType device_type, at::ScalarType dtype);
}  // namespace at::autocast

namespace kindling::detail::pt2 {
namespace {

using torch::nn::Module;

// The layer whose buffer is in that slot, or null.
const Module* owner_in(size_t slot, const Modes& modes) {
  return slot < modes.owners.size() ? modes.owners[slot] : nullptr;
}

// `target` is "torch.ops.aten.add.Tensor", or ends in ".default" for the overload that has no name. A pass
// may have put in a fused operator.
c10::OperatorHandle find_operator(const std::string& target) {
  constexpr std::string_view aten = "torch.ops.aten.";
  if (target.starts_with("kindling_fused::")) return c10::Dispatcher::singleton().findSchemaOrThrow(target.c_str(), "");
  if (!target.starts_with(aten)) throw InputError("this is not one of PyTorch's own operators, which alone are run");
  const size_t dot = target.rfind('.');
  c10::OperatorName name("aten::" + target.substr(aten.size(), dot - aten.size()), target.substr(dot + 1));
  if (name.overload_name == "default") name.overload_name.clear();
  // The export drops a `contiguous()` that its example did not need. Another device may give other strides.
  if (name == c10::OperatorName("aten::view", "")) name.name = "aten::reshape";
  if (name.name == "aten::view_as") name.name = "aten::reshape_as";
  const auto handle = c10::Dispatcher::singleton().findSchema(name);
  if (!handle) throw InputError("this build's LibTorch has no such operator");
  if (handle->schema().argumentIndexWithName("filename") || name.name == "aten::_print")
    throw InputError("this operator reads or writes files, which a model may not do");
  return *handle;
}

Node::Access access_of(const c10::FunctionSchema& schema) {
  using enum Node::Access;
  if (schema.name().starts_with("aten::sym_")) return reads_shape;
  if (schema.name() == "aten::broadcast_tensors") return views_each;
  const c10::AliasInfo* alias = schema.arguments().front().alias_info();
  return alias == nullptr ? reads_values : (alias->isWrite() ? writes : views);
}

// The arguments of a call of one of LibTorch's operators.
class OperatorCall {
 public:
  OperatorCall(const nlohmann::json& call, const c10::FunctionSchema& schema, const Surroundings& graph)
      : schema_(schema), graph_(graph) {
    for (const nlohmann::json& input : call.at("inputs")) {
      std::string name = input.at("name");
      if (name == "size" && schema.name() == "aten::reshape") name = "shape";  // It stands in for a view.
      if (!schema.argumentIndexWithName(name))
        throw InputError("in this build's LibTorch it has no argument \"", name, '"');
      given_[name] = &input.at("arg");
    }
  }

  Argument read(const c10::Argument& wanted, ArgumentReader& reader) const {
    const std::string& name = wanted.name();
    // The export turns cuDNN off while it traces.
    if (name == "cudnn_enabled") return constant(at::globalContext().userEnabledCuDNN());
    if (!given_.contains(name)) {
      if (!wanted.default_value()) throw InputError("the argument \"", name, "\" is missing");
      return constant(*wanted.default_value());
    }
    Argument argument = reader.read(*given_.at(name), wanted.real_type());
    if (name == "train" || name == "training" || name == "use_input_stats")
      return by_mode(argument, is_on(name), false);
    return name == "dropout_p" && is_on(name) ? by_mode(argument, true, 0.0) : argument;
  }

 private:
  [[nodiscard]] bool is_on(const std::string& name) const {
    if (!given_.contains(name)) return false;
    const nlohmann::json& value = tagged(*given_.at(name)).content;
    return value != false && value != 0;
  }

  // For an argument that tells training from evaluation.
  [[nodiscard]] Argument by_mode(const Argument& as_exported, bool trains, const c10::IValue& in_evaluation) const {
    const Module* module = graph_.modes.model;
    if (schema_.argumentIndexWithName("running_mean")) {
      const auto statistics = given_.find("running_mean");
      const std::string name = statistics == given_.end() ? "" : names_in(*statistics->second).at(0);
      if (name.empty() || !graph_.slots.contains(name)) return as_exported;  // It has only the batch's to go by.
      const Module* owner = owner_in(graph_.slots.at(name), graph_.modes);
      if (module != nullptr && owner != nullptr) module = owner;
    } else if (!is_on("p") && !is_on("dropout") && !is_on("dropout_p")) {
      return as_exported;
    }
    (trains ? graph_.mode_use.trains : graph_.mode_use.evaluates) = true;
    if (!trains || module == nullptr) return as_exported;
    return [=](const Frame& frame) { return module->is_training() ? as_exported(frame) : in_evaluation; };
  }

  const c10::FunctionSchema& schema_;
  const Surroundings& graph_;
  std::map<std::string, const nlohmann::json*> given_;
};

Node operator_node(const nlohmann::json& call, const Surroundings& graph) {
  const c10::OperatorHandle handle = find_operator(call.at("target"));
  const c10::FunctionSchema& schema = handle.schema();
  const OperatorCall given(call, schema, graph);
  ArgumentReader reader(graph.slots);
  Node node;
  for (const c10::Argument& wanted : schema.arguments()) {
    const auto before = std::ssize(reader.slots_read());
    node.arguments.push_back(given.read(wanted, reader));
    // BatchNorm's schema does not say that it changes its statistics.
    if ((wanted.alias_info() != nullptr && wanted.alias_info()->isWrite()) || wanted.name().starts_with("running_"))
      node.changes.insert(node.changes.end(), reader.slots_read().begin() + before, reader.slots_read().end());
  }
  node.reads = reader.slots_read();
  if (!node.reads.empty()) node.access = access_of(schema);
  node.call = [handle](Stack& stack, c10::Device /*device*/) { handle.callBoxed(stack); };
  if (schema.name().starts_with("aten::bernoulli") || schema.name().starts_with("aten::rand"))
    graph.mode_use.trains = true;

  // A BatchNorm layer that keeps its statistics does not count the batch either.
  const Module* owner = node.reads.empty() ? nullptr : owner_in(node.reads.front(), graph.modes);
  if (schema.name() == "aten::add_" && owner != nullptr && graph.modes.model != nullptr &&
      names_in(call.at("inputs").at(0).at("arg")).at(0).ends_with("num_batches_tracked")) {
    node.call = [handle, owner](Stack& stack, c10::Device /*device*/) {
      owner->is_training() ? handle.callBoxed(stack) : stack.resize(1);
    };
    if (call.at("inputs").size() == 2 && call.at("inputs").at(1).at("arg") == nlohmann::json{{"as_int", 1}})
      node.counts_for = owner;
  }
  return node;
}

// One whose arguments have no types: those from `first` on.
Node untyped_node(const nlohmann::json& inputs, size_t first, const Surroundings& graph) {
  ArgumentReader reader(graph.slots);
  Node node;
  for (size_t i = first; i < inputs.size(); ++i)
    node.arguments.push_back(reader.read(inputs.at(i).at("arg"), c10::AnyType::get()));
  node.reads = reader.slots_read();
  return node;
}

// The graph in the argument at `place`, whose inputs are the arguments from `first_operand` on. The node that runs it
// learns what it changes.
std::shared_ptr<const Graph> inner_graph(const nlohmann::json& inputs, size_t place, size_t first_operand,
                                         const Surroundings& outer, Node& node) {
  Modes modes{{}, outer.modes.model};
  std::vector<std::string> operands;
  for (size_t i = first_operand; i < inputs.size(); ++i) {
    for (const std::string& name : names_in(inputs.at(i).at("arg"))) {
      operands.push_back(name);
      modes.owners.push_back(outer.slots.contains(name) ? owner_in(outer.slots.at(name), outer.modes) : nullptr);
    }
  }
  auto graph = std::make_shared<Graph>(inputs.at(place).at("arg").at("as_graph").at("graph"), modes, outer.depth + 1);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (outer.slots.contains(operands[i]) && graph->writes(i)) node.changes.push_back(outer.slots.at(operands[i]));
  }
  outer.mode_use.trains |= graph->mode_use().trains;
  outer.mode_use.evaluates |= graph->mode_use().evaluates;
  return graph;
}

// `with torch.no_grad():`, as (enabled, graph, operands...).
Node grad_mode_node(const nlohmann::json& inputs, const Surroundings& graph) {
  Node node = untyped_node(inputs, 2, graph);
  node.call = [is_enabled = inputs.at(0).at("arg").at("as_bool").get<bool>(),
               body = inner_graph(inputs, 1, 2, graph, node)](Stack& stack, c10::Device device) {
    const at::AutoGradMode mode(is_enabled);
    stack = body->run(std::move(stack), device);
  };
  return node;
}

// `with torch.autocast(...):`, as (device type, dtype, enabled, cache, graph, operands...).
Node autocast_node(const nlohmann::json& inputs, const Surroundings& graph) {
  Node node = untyped_node(inputs, 5, graph);
  const nlohmann::json& given = inputs.at(1).at("arg");
  const at::ScalarType dtype =
      given.contains("as_scalar_type") ? dtype_numbered(given.at("as_scalar_type")) : at::kBFloat16;
  node.call = [is_for_gpu_only = inputs.at(0).at("arg").at("as_string") != "cpu",
               is_enabled = inputs.at(2).at("arg").at("as_bool").get<bool>(), dtype,
               body = inner_graph(inputs, 4, 5, graph, node)](Stack& stack, c10::Device device) {
    const bool applies = !is_for_gpu_only || !device.is_cpu();
    const c10::impl::ExcludeDispatchKeyGuard off(applies && !is_enabled ? c10::autocast_dispatch_keyset
                                                                        : c10::DispatchKeySet());
    // Autocast restores the dtype. To float32, it casts up what earlier layers have left in 16 bits.
    const Autocast on(device, applies && is_enabled ? Precision::bfloat16 : Precision::float32);
    if (applies && is_enabled) at::autocast::set_autocast_dtype(device.type(), dtype);
    stack = body->run(std::move(stack), device);
  };
  return node;
}

// `torch.cond`, as (predicate, graph if true, graph if false, list of operands).
Node cond_node(const nlohmann::json& inputs, const Surroundings& graph) {
  ArgumentReader reader(graph.slots);
  Node node;
  for (const size_t place : {0, 3})
    node.arguments.push_back(reader.read(inputs.at(place).at("arg"), c10::AnyType::get()));
  node.reads = reader.slots_read();
  node.call = [if_true = inner_graph(inputs, 1, 3, graph, node), if_false = inner_graph(inputs, 2, 3, graph, node)](
                  Stack& stack, c10::Device device) {
    const bool holds = stack[0].isTensor() ? stack[0].toTensor().item<bool>() : stack[0].toScalar().toBool();
    stack = (holds ? if_true : if_false)->run(stack[1].toListRef().vec(), device);
  };
  return node;
}

}  // namespace

Node make_node(const nlohmann::json& call, const Surroundings& graph) {
  const std::string target = call.at("target");
  const nlohmann::json& inputs = call.at("inputs");
  if (target == "torch.ops.higher_order.wrap_with_set_grad_enabled") return grad_mode_node(inputs, graph);
  if (target == "torch.ops.higher_order.wrap_with_autocast") return autocast_node(inputs, graph);
  if (target == "torch.ops.higher_order.cond") return cond_node(inputs, graph);
  if (target.starts_with("torch.ops.higher_order.")) throw InputError("this kind of control flow is not supported");
  const auto scalar = scalar_operator(target, inputs.size());
  if (!scalar) return operator_node(call, graph);
  Node node = untyped_node(inputs, 0, graph);
  node.call = [scalar](Stack& stack, c10::Device /*device*/) { scalar(stack); };
  return node;
}

}  // namespace kindling::detail::pt2

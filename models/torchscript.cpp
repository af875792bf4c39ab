#include <kindling/models/torchscript.hpp>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/passes/dead_code_elimination.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/nn/module.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/device/detail/op_watcher.hpp>
#include <kindling/engine/device/sync_guard.hpp>

namespace kindling {
namespace {

namespace jit = torch::jit;

// The line that names the fault, out of a message with listings of the script and tracebacks.
std::string cause_of_current_exception() {
  std::istringstream lines(describe(std::current_exception()));
  std::string cause;
  for (std::string line; std::getline(lines, line);) {
    const std::string word = line.substr(0, line.find(' '));
    if (cause.empty() || word.ends_with("Error:") || word.ends_with("Exception:")) cause = line;
  }
  return cause;
}

// What the file is, or nothing if it is TorchScript.
std::string other_format(std::istream& file) {
  try {
    caffe2::serialize::PyTorchStreamReader archive(&file);
    if (archive.hasRecord("constants.pkl")) return {};
    if (archive.hasRecord("archive_format"))
      return "an archive from torch.export, not TorchScript, and needs the model type exported";
    return archive.hasRecord("data.pkl") ? "a pickle from torch.save, not TorchScript" : "not TorchScript";
  } catch (const std::exception&) {
    return "not TorchScript, or is damaged";
  }
}

jit::Module read_script(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) throw InputError("there is no file ", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError("cannot read ", path.string());
  if (const std::string format = other_format(file); !format.empty())
    throw InputError(path.string(), " is ", format, "; TorchScript comes from torch.jit.script(model).save(path)");
  try {
    return jit::load(path.string(), at::kCPU);
  } catch (const std::exception&) {
    throw InputError("cannot load ", path.string(), ": ", cause_of_current_exception());
  }
}

jit::Method forward_of(const jit::Module& script, const std::string& file) {
  const auto method = script.find_method("forward");
  if (!method) throw InputError(file, " has no forward method");
  const c10::FunctionSchema& schema = method->function().getSchema();
  const auto& arguments = schema.arguments();  // The first is self.
  const auto has_default = [](const c10::Argument& each) { return each.default_value().has_value(); };
  if (arguments.size() >= 2 && c10::TensorType::get()->isSubtypeOf(*arguments[1].type()) &&
      std::all_of(arguments.begin() + 2, arguments.end(), has_default) &&
      schema.returns().at(0).type()->isSubtypeOf(*c10::TensorType::get())) {
    return *method;
  }
  std::string form = "self";
  for (size_t i = 1; i < arguments.size(); ++i)
    form += c10::str(", ", arguments[i].name(), ": ", arguments[i].type()->annotation_str());
  throw InputError(file, " has forward(", form, ") -> ", schema.returns().at(0).type()->annotation_str(),
                   ", but it must take one tensor and return one");
}

bool has_node(const jit::Block* block, bool (*is_wanted)(const jit::Node*)) {
  for (const jit::Node* node : block->nodes()) {
    const auto has_it = [&](const jit::Block* inner) { return has_node(inner, is_wanted); };
    if (is_wanted(node) || std::ranges::any_of(node->blocks(), has_it)) return true;
  }
  return false;
}

// The interpreter does these by itself, so a recording of operators would miss them.
bool is_host_work(const jit::Node* node) {
  return node->kind() == c10::prim::tolist ||
         (node->kind() == c10::prim::SetAttr && !node->input(1)->type()->isSubtypeOf(*c10::TensorType::get()));
}

// Tracing turns a layer's mode into a constant. A script reads it from the module.
bool has_fixed_mode(const jit::Node* node) {
  const c10::FunctionSchema* schema = node->maybeSchema();
  const auto constant = [&](const char* name, const char* other_name) -> std::optional<c10::IValue> {
    auto index = schema->argumentIndexWithName(name);
    if (!index) index = schema->argumentIndexWithName(other_name);
    return index ? jit::toIValue(node->input(*index)) : std::nullopt;
  };
  if (schema == nullptr || !constant("train", "training")) return false;
  const auto dropout = constant("p", "dropout");
  return node->kind() == c10::aten::batch_norm || (dropout && dropout->isDouble() && dropout->toDouble() > 0);
}

// Turns the tensors of each 16-bit dtype that the script has parameters in into float32, and returns those dtypes.
std::set<at::ScalarType> widen_tensors(const jit::Module& script) {
  std::set<at::ScalarType> dtypes;
  for (const at::Tensor& parameter : script.parameters()) {
    const at::ScalarType dtype = parameter.scalar_type();
    if (dtype == at::kHalf || (dtype == at::kBFloat16 && parameter.requires_grad())) dtypes.insert(dtype);
  }
  for (const c10::IValue& value : script.attributes()) {
    if (value.isTensor() && dtypes.contains(value.toTensor().scalar_type()))
      value.toTensor().set_data(value.toTensor().detach().to(at::kFloat));
  }
  return dtypes;
}

// The same for the graph's casts and its constant tensors.
void widen_constants(jit::Block* block, const std::set<at::ScalarType>& dtypes) {
  for (jit::Node* node : block->nodes()) {
    for (jit::Block* inner : node->blocks()) widen_constants(inner, dtypes);
    const c10::FunctionSchema* schema = node->maybeSchema();
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const c10::IValue value = jit::toIValue(node->input(i)).value_or(c10::IValue());
      const bool is_cast =
          value.isInt() && schema != nullptr && schema->argumentIndexWithName("dtype") == static_cast<int>(i);
      if (!is_cast && !value.isTensor()) continue;
      if (!dtypes.contains(is_cast ? value.toScalarType() : value.toTensor().scalar_type())) continue;
      const jit::WithInsertPoint before(node);
      node->replaceInput(i, block->owningGraph()->insertConstant(
                                is_cast ? c10::IValue(at::kFloat) : c10::IValue(value.toTensor().to(at::kFloat))));
    }
  }
}

std::shared_ptr<jit::Graph> whole_graph(const jit::Method& method, const std::string& file,
                                        const ImportOptions& options) {
  const jit::GraphOptimizerEnabledGuard as_written(false);
  auto graph = method.graph()->copy();
  jit::Inline(*graph);
  if (!options.allow_one_mode && has_node(graph->block(), has_fixed_mode)) {
    throw InputError(file,
                     " has dropout or BatchNorm that cannot switch between training and evaluation, as happens with ",
                     "torch.jit.trace; use torch.jit.script or kindling.export, or set allow_one_mode to accept that");
  }
  if (options.widen) widen_constants(graph->block(), widen_tensors(method.owner()));
  return graph;
}

// Tracing records arithmetic on a tensor's sizes as operators on tensors, and those are on the CPU on any device.
bool is_size_arithmetic(const jit::Node* node) {
  if (node->kind() == c10::prim::NumToTensor) return true;
  bool has_size = false;
  for (const jit::Value* input : node->inputs()) {
    if (input->node()->kind() == c10::prim::Constant || !input->type()->cast<c10::TensorType>()) continue;
    if (!is_size_arithmetic(input->node())) return false;
    has_size = true;
  }
  return has_size;
}

// Tracing turns each tensor that is no parameter or buffer into a constant of the graph.
void move_constants(jit::Block* block, at::Device device) {
  for (jit::Node* node : block->nodes()) {
    for (jit::Block* inner : node->blocks()) move_constants(inner, device);
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const auto constant = jit::toIValue(node->input(i));
      if (!constant || !constant->isTensor() || is_size_arithmetic(node)) continue;
      const jit::WithInsertPoint before(node);
      node->replaceInput(i, block->owningGraph()->insertConstant(constant->toTensor().to(device)));
    }
  }
}

// One scripted module as a torch::nn one. The two hold the same tensors.
class ScriptedLayer : public torch::nn::Module {
 public:
  explicit ScriptedLayer(const jit::Module& script) : Module("kindling::TorchScript"), script_(script) {
    const auto type = script.type();
    for (size_t slot = 0; slot < type->numAttributes(); ++slot) {
      const std::string& name = type->getAttributeName(slot);
      const c10::IValue& value = script._ivalue()->getSlot(slot);
      if (value.isModule()) {
        layers_.push_back(register_module(name, std::make_shared<ScriptedLayer>(value.toModule())));
      } else if (value.isTensor() && type->is_parameter(slot)) {
        register_parameter(name, value.toTensor(), value.toTensor().requires_grad());
      } else if (value.isTensor() && type->is_buffer(slot)) {
        buffer_slots_.emplace_back(slot, register_buffer(name, value.toTensor()));
      } else if (value.isTensor()) {
        attribute_slots_.push_back(slot);
      }
    }
  }

  void train(bool on) override {
    Module::train(on);
    if (script_.hasattr("training")) script_.setattr("training", on);
  }

  using Module::to;
  void to(at::Device device, bool non_blocking) override {
    Module::to(device, non_blocking);
    for (const auto& [slot, kept] : state_slots_) kept.set_data(kept.to(device, non_blocking));
    for (const size_t slot : attribute_slots_) {
      const c10::IValue& value = script_._ivalue()->getSlot(slot);
      if (value.isTensor()) script_._ivalue()->setSlot(slot, value.toTensor().to(device, non_blocking));
    }
  }

  // After `self.count = self.count + 1` the script holds a new tensor, which checkpoints would not know of.
  void take_back_buffers() const {
    for (const auto& [slot, buffer] : buffer_slots_) {
      const c10::IValue& value = script_._ivalue()->getSlot(slot);
      if (!value.isTensor() || value.toTensor().is_same(buffer)) continue;
      if (value.toTensor().sizes() != buffer.sizes())
        throw Error("it changes the shape of its buffer \"", script_.type()->getAttributeName(slot), '"');
      buffer.copy_(value.toTensor().detach());
      script_._ivalue()->setSlot(slot, buffer);
    }
    for (const auto& [slot, kept] : state_slots_) {
      const c10::IValue& value = script_._ivalue()->getSlot(slot);
      if (!value.isTensor() || value.toTensor().is_same(kept)) continue;
      // One that takes any shape, such as the last batch's activations, is no state.
      if (value.toTensor().sizes() != kept.sizes() || value.toTensor().dtype() != kept.dtype()) continue;
      kept.copy_(value.toTensor().detach());
      script_._ivalue()->setSlot(slot, kept);
    }
    for (const auto& layer : layers_) layer->take_back_buffers();
  }

 protected:
  // A tree like this one, whose buffers are the tensors that the script holds as plain attributes.
  [[nodiscard]] std::shared_ptr<Module> attributes_as_buffers() {
    auto state = std::make_shared<Module>("Layer");
    for (const size_t slot : attribute_slots_) {
      const at::Tensor tensor = script_._ivalue()->getSlot(slot).toTensor();
      if (tensor.defined() && !tensor.requires_grad() && tensor.is_contiguous())
        state_slots_.emplace_back(slot, state->register_buffer(script_.type()->getAttributeName(slot), tensor));
    }
    for (const auto& child : named_children()) {
      const auto inner = dynamic_cast<ScriptedLayer&>(*child.value()).attributes_as_buffers();
      if (!inner->buffers().empty()) state->register_module(child.key(), inner);
    }
    return state;
  }

 private:
  jit::Module script_;
  std::vector<std::shared_ptr<ScriptedLayer>> layers_;
  std::vector<std::pair<size_t, at::Tensor>> buffer_slots_;
  std::vector<size_t> attribute_slots_;
  std::vector<std::pair<size_t, at::Tensor>> state_slots_;
};

// The default executor rewrites the graph after a few calls, so a resumed run would round differently. The simple one
// calls each operator as written, which also leaves autocast to the dispatcher, as for any other model.
class ScriptedModel : public ScriptedLayer {
 public:
  ScriptedModel(const jit::Module& script, std::string file, const ImportOptions& options)
      : ScriptedLayer(script),
        file_(std::move(file)),
        method_(forward_of(script, file_)),
        graph_(whole_graph(method_, file_, options)),
        does_host_work_(has_node(graph_->block(), is_host_work)),
        executor_(graph_, "forward", jit::ExecutorExecutionMode::SIMPLE) {
    const std::string prefix = detail::extra_state;
    if (const auto state = attributes_as_buffers(); !state->buffers().empty())
      register_module(prefix.substr(0, prefix.size() - 1), state);
  }

  using ScriptedLayer::to;
  void to(at::Device device, bool non_blocking) override {
    ScriptedLayer::to(device, non_blocking);
    const auto moved = graph_->copy();
    const AllowSync once;
    if (!device.is_cpu()) {
      move_constants(moved->block(), device);
      jit::EliminateDeadCode(moved);
    }
    const jit::GraphOptimizerEnabledGuard as_written(false);
    executor_ = jit::GraphExecutor(moved, "forward", jit::ExecutorExecutionMode::SIMPLE);
    // It compares the constants with each other when it compiles, which would be a wait in the first step.
    jit::Stack no_inputs;
    executor_.getPlanFor(no_inputs);
  }

  at::Tensor forward(const at::Tensor& input) {
    const jit::GraphOptimizerEnabledGuard as_written(false);
    if (does_host_work_)
      detail::OpWatcher::announce_host_work("its script calls tolist, or sets an attribute that is not a tensor");
    try {
      jit::Stack stack{method_.owner()._ivalue(), input};
      method_.function().getSchema().checkAndNormalizeInputs(stack);
      executor_.run(stack);
      take_back_buffers();
      return stack.back().toTensor();
    } catch (const std::exception&) {
      throw InputError(file_, " failed on an input of shape ", input.sizes(), ": ", cause_of_current_exception());
    }
  }

 private:
  std::string file_;
  jit::Method method_;
  std::shared_ptr<jit::Graph> graph_;
  bool does_host_work_;
  jit::GraphExecutor executor_;
};

}  // namespace

Model torchscript(const std::filesystem::path& path, const ImportOptions& options) {
  auto module = std::make_shared<ScriptedModel>(read_script(path), path.string(), options);
  if (module->parameters().empty())
    throw InputError(path.string(), " has no parameters; save it without torch.jit.freeze");
  module->train(true);
  return module;
}

}  // namespace kindling

#include <kindling/models/detail/exported/recompute.hpp>

#include <algorithm>
#include <map>

#include <ATen/ThreadLocalState.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include <kindling/engine/device/generators.hpp>

// From ATen/autocast_mode.h, which includes all of ATen.
namespace at::autocast {
TORCH_API void clear_cache();
}  // namespace at::autocast

namespace kindling::detail::pt2 {
namespace {

using Tensors = std::vector<at::Tensor>;

// For "a.1.b.2.c", these are "a.1" and "a.1.b.2".
std::vector<std::string> numbered_layers_in(const std::string& layer) {
  std::vector<std::string> found;
  for (size_t begin = 0; begin < layer.size();) {
    const size_t end = std::min(layer.find('.', begin), layer.size());
    if (end > begin && layer.find_first_not_of("0123456789", begin) >= end) found.push_back(layer.substr(0, end));
    begin = end + 1;
  }
  return found;
}

std::string list_around(const std::string& numbered) { return numbered.substr(0, numbered.rfind('.') + 1); }

std::vector<size_t> places_with_gradients(const Stack& values) {
  std::vector<size_t> places;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].isTensor() && values[i].toTensor().requires_grad()) places.push_back(i);
  }
  return places;
}

// All that a second run needs.
struct Rerun final : torch::CustomClassHolder {
  std::function<Stack(Stack)> block;
  /// Without the tensors, which autograd keeps and frees.
  Stack inputs;
  std::vector<size_t> tensor_places;
  std::vector<size_t> changed;
  std::vector<size_t> output_places;
  StateDict generators = save_generators();
  at::ThreadLocalState modes;

  // The outputs that have gradients. They lead back to `leaves`, which take the place of the inputs that want one.
  [[nodiscard]] Tensors run(const Tensors& tensors, Tensors& leaves) const {
    const at::ThreadLocalStateGuard as_before(modes);
    const auto restore = c10::make_scope_exit([now = save_generators()] {
      load_generators(now);
      at::autocast::clear_cache();
    });
    load_generators(generators);
    Stack given = inputs;
    for (size_t i = 0; i < tensors.size(); ++i) {
      at::Tensor tensor = tensors[i];
      if (tensor.defined() && tensor.requires_grad()) {
        // Autocast shares the casts of a leaf, and of nothing else.
        const at::Tensor leaf = leaves.emplace_back(tensor.detach().requires_grad_());
        tensor = tensor.is_leaf() ? leaf : leaf.alias();
      }
      given[tensor_places[i]] = tensor;
    }
    for (const size_t place : changed) given[place] = given[place].toTensor().clone();
    const Stack all = block(std::move(given));
    Tensors outputs;
    for (const size_t place : output_places) outputs.push_back(all[place].toTensor());
    return outputs;
  }
};

struct Recomputed : torch::autograd::Function<Recomputed> {
  static Tensors forward(torch::autograd::AutogradContext* context, at::TensorList /*with_gradients*/,
                         const Tensors* kept, const Tensors* outputs, const c10::intrusive_ptr<Rerun>& rerun) {
    context->set_materialize_grads(false);
    context->save_for_backward(*kept);
    context->saved_data["rerun"] = c10::IValue::make_capsule(rerun);
    return *outputs;
  }

  static Tensors backward(torch::autograd::AutogradContext* context, Tensors gradients) {
    const auto held = context->saved_data["rerun"].toCapsule();
    Tensors leaves;
    Tensors outputs = static_cast<const Rerun&>(*held).run(context->get_saved_variables(), leaves);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!gradients[i].defined()) outputs[i].reset();
    }
    for (Tensors* each : {&outputs, &gradients}) std::erase_if(*each, [](const at::Tensor& x) { return !x.defined(); });
    Tensors results = outputs.empty() ? Tensors()
                                      : torch::autograd::grad(outputs, leaves, gradients, /*retain_graph=*/false,
                                                              /*create_graph=*/false, /*allow_unused=*/true);
    results.resize(leaves.size() + 3);
    return results;
  }
};

}  // namespace

// A node goes to the layer around it that has the most like it. A layer of a few nodes is no block.
std::vector<std::pair<size_t, size_t>> repeated_blocks(const std::vector<std::string>& layers) {
  constexpr int fewest_nodes = 4;
  std::map<std::string, int> nodes_in;
  std::map<std::string, int> blocks_in;
  for (const std::string& layer : layers) {
    for (const std::string& each : numbered_layers_in(layer))
      blocks_in[list_around(each)] += ++nodes_in[each] == fewest_nodes ? 1 : 0;
  }
  std::vector<std::pair<size_t, size_t>> blocks;
  std::string open;
  for (size_t node = 0; node < layers.size(); ++node) {
    std::vector<std::string> around = numbered_layers_in(layers[node]);
    std::erase_if(around, [&](const std::string& each) { return nodes_in[each] < fewest_nodes; });
    if (around.empty()) continue;
    const std::string& block =
        *std::ranges::max_element(around, {}, [&](auto& each) { return blocks_in[list_around(each)]; });
    if (std::exchange(open, block) != block) blocks.emplace_back(node, node);
    blocks.back().second = node + 1;
  }
  return blocks;
}

Stack run_recomputed(const Stack& inputs, const std::vector<size_t>& changed, std::function<Stack(Stack)> block) {
  const auto rerun = c10::make_intrusive<Rerun>();
  rerun->inputs = inputs;
  rerun->changed = changed;
  for (const size_t place : changed) rerun->inputs[place] = inputs[place].toTensor().clone();
  Tensors with_gradients;
  for (const size_t place : places_with_gradients(rerun->inputs))
    with_gradients.push_back(rerun->inputs[place].toTensor());
  Tensors kept;
  for (size_t place = 0; place < inputs.size(); ++place) {
    if (!inputs[place].isTensor()) continue;
    kept.push_back(std::move(rerun->inputs[place]).toTensor());
    rerun->tensor_places.push_back(place);
  }

  // Autograd records this run too, so that it takes the same kernels. That record is dropped at once.
  Stack results = block(inputs);
  rerun->block = std::move(block);
  rerun->output_places = places_with_gradients(results);
  if (rerun->output_places.empty()) return results;
  Tensors outputs;
  for (const size_t place : rerun->output_places) outputs.push_back(results[place].toTensor().detach());
  outputs = Recomputed::apply(at::TensorList(with_gradients), &kept, &outputs, rerun);
  for (size_t i = 0; i < outputs.size(); ++i) results[rerun->output_places[i]] = std::move(outputs[i]);
  return results;
}

}  // namespace kindling::detail::pt2

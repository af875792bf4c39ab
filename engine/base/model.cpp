#include <kindling/engine/base/model.hpp>

#include <algorithm>

#include <torch/nn/module.h>

#include <kindling/engine/base/detail/frozen_source.hpp>
#include <kindling/engine/base/error.hpp>

namespace kindling {

NamedTensors Model::parameters() const {
  if (module_) return module_->named_parameters();
  NamedTensors result;
  for (const auto& [name, tensor] : tensors_) {
    if (tensor.requires_grad()) result.add(name, tensor);
  }
  return result;
}

NamedTensors Model::tensors() const {
  if (!module_) return tensors_;
  NamedTensors result = module_->named_parameters();
  for (const auto& buffer : module_->named_buffers()) result.add(buffer.key(), buffer.value());
  return result;
}

void Model::to(at::Device device) const {
  if (module_) module_->to(device);
  for (const auto& item : tensors_) item.tensor.set_data(item.tensor.detach().to(device));
}

StateDict Model::save() const {
  StateDict state;
  for (const auto& [name, tensor] : detail::without_unsaved(*this, tensors())) state.set(name, tensor);
  return state;
}

void Model::load(const StateDict& state) const { detail::load_saved(*this, tensors(), state.tensors()); }

detail::ModuleModes::ModuleModes(const std::vector<std::shared_ptr<torch::nn::Module>>& modules) {
  for (const auto& root : modules) {
    if (!root) continue;
    modes_.emplace_back(root, root->is_training());
    for (const auto& child : root->modules(/*include_self=*/false)) modes_.emplace_back(child, child->is_training());
  }
}

bool detail::ModuleModes::unchanged() const {
  return std::ranges::all_of(modes_, [](const auto& each) { return each.first->is_training() == each.second; });
}

EvaluationMode::EvaluationMode(const std::vector<std::shared_ptr<torch::nn::Module>>& modules) : modes_(modules) {
  for (const auto& root : modules) {
    if (root) root->eval();
  }
}

// Parents come before their children, and train() recurses, so each child has the last word on its own mode.
void detail::ModuleModes::restore() const {
  for (const auto& [module, training] : modes_) {
    if (module->is_training() != training) module->train(training);
  }
}

at::Tensor detail::refuse_forward(const Batch& /*batch*/) {
  throw InputError("the module has no forward that takes one tensor or a Batch, and returns a tensor or an Output; ",
                   "say how to call it, with kd::Model(function_of_the_batch, module)");
}

bool detail::may_return_loss(const Model& model) { return model.outputs_ != nullptr; }

void detail::ensure_training(torch::nn::Module& module) {
  if (!module.is_training()) module.train();
}

}  // namespace kindling

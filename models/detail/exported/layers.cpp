#include <kindling/models/detail/exported/layers.hpp>

#include <nlohmann/json.hpp>
#include <torch/nn/module.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/base/named_tensors.hpp>
#include <kindling/models/detail/exported/arguments.hpp>

namespace kindling::detail::pt2 {
namespace {

constexpr size_t max_name_bytes = 1024;

std::string last_part(const std::string& name) { return name.substr(name.rfind('.') + 1); }

}  // namespace

torch::nn::Module& Layers::owner_of(const std::string& name) {
  if (name.size() > max_name_bytes) throw InputError("a tensor's name is longer than ", max_name_bytes, " bytes");
  const size_t dot = name.rfind('.');
  if (dot == std::string::npos) return root_;
  const std::string path = name.substr(0, dot);
  torch::nn::Module*& owner = modules_[path];
  if (owner == nullptr)
    owner = owner_of(path).register_module(last_part(path), std::make_shared<torch::nn::Module>("Layer")).get();
  return *owner;
}

GraphInputs Layers::inputs_for(const nlohmann::json& model, Archive& archive, const std::string& folder) {
  GraphInputs inputs;
  for (const nlohmann::json& entry : model.at("graph_module").at("signature").at("input_specs")) {
    const auto [kind, spec] = tagged(entry);
    at::Tensor tensor;
    const torch::nn::Module* owner = nullptr;
    if (kind == "parameter") {
      const std::string name = spec.at("parameter_name");
      if (!shared_.contains(name)) {
        const at::Tensor weight = archive.weight(name);
        shared_[name] = owner_of(name).register_parameter(last_part(name), weight, weight.requires_grad());
      }
      tensor = shared_[name];
    } else if (kind == "buffer") {
      const std::string name = spec.at("buffer_name");
      const bool is_saved = spec.at("persistent").get<bool>();
      if (!shared_.contains(name)) {
        shared_[name] = is_saved ? owner_of(name).register_buffer(last_part(name), archive.weight(name))
                                 : constants_.emplace_back(archive.constant(folder, name));
      }
      if (!is_saved) inputs.unsaved.emplace_back(inputs.values.size(), name);
      tensor = shared_[name];
      owner = &owner_of(name);
    } else if (kind == "tensor_constant") {
      const std::string name = spec.at("tensor_constant_name");
      inputs.unsaved.emplace_back(inputs.values.size(), name);
      tensor = constants_.emplace_back(archive.constant(folder, name));
    } else if (kind != "user_input" && kind != "constant_input") {
      throw InputError("the graph has an input of the kind \"", kind, "\", which is not supported");
    }
    inputs.values.push_back(tensor.defined() ? c10::IValue(tensor) : c10::IValue());
    inputs.owners.push_back(owner);
  }
  return inputs;
}

at::Tensor Layers::keep_as_state(const std::string& name, const at::Tensor& tensor) {
  const std::string path = extra_state + name;
  at::Tensor& kept = shared_[path];
  if (!kept.defined()) kept = owner_of(path).register_buffer(last_part(path), tensor);
  return kept;
}

void Layers::move_constants(at::Device device) const {
  for (const at::Tensor& constant : constants_) constant.set_data(constant.to(device));
}

}  // namespace kindling::detail::pt2

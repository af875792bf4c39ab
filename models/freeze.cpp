#include <kindling/models/freeze.hpp>

#include <algorithm>
#include <set>

#include <torch/nn/module.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/optim/detail/patterns.hpp>

namespace kindling {
namespace {

bool has_no_training_parameter(const torch::nn::Module& layer) {
  return std::ranges::none_of(layer.parameters(/*recurse=*/false), &at::Tensor::requires_grad);
}

// train() goes through a module's children in order. As the last of them, this undoes it for the frozen layers.
class FrozenStatistics : public torch::nn::Module {
 public:
  FrozenStatistics() : Module("kindling::FrozenStatistics") {}

  static FrozenStatistics& of(Module& root) {
    constexpr const char* key = "kindling_frozen_statistics";
    const auto children = root.named_children();
    if (const auto* found = children.find(key)) return dynamic_cast<FrozenStatistics&>(**found);
    return *root.register_module(key, std::make_shared<FrozenStatistics>());
  }

  void add(const std::shared_ptr<Module>& layer) {
    layers_.insert(layer);
    layer->eval();
  }

  void train(bool on) override {
    Module::train(on);
    for (const auto& layer : layers_) {
      if (has_no_training_parameter(*layer)) layer->eval();
    }
  }

  [[nodiscard]] bool is_serializable() const override { return false; }

 private:
  std::set<std::shared_ptr<Module>> layers_;
};

// The names of parameters and buffers.
std::set<std::string> names_to_freeze(const Model& model, const std::vector<std::string>& patterns) {
  const NamedTensors tensors = model.tensors();
  std::set<std::string> chosen;
  for (const std::string& pattern : patterns) {
    const NamedTensors found = detail::matching(pattern, tensors, model.parameters());
    if (found.empty())
      throw InputError("there is nothing named \"", pattern, "\" to freeze; ",
                       detail::suggest_pattern(pattern, tensors));
    for (const NamedTensor& each : found) chosen.insert(each.name);
  }
  return chosen;
}

void freeze_statistics(torch::nn::Module& root, const std::set<std::string>& chosen) {
  for (const auto& item : root.named_modules("", /*include_self=*/false)) {
    const auto& layer = item.value();
    if (!layer->named_buffers(/*recurse=*/false).contains("running_mean")) continue;
    const bool is_chosen = chosen.contains(item.key() + ".running_mean") || chosen.contains(item.key() + ".weight");
    if (is_chosen && has_no_training_parameter(*layer)) FrozenStatistics::of(root).add(layer);
  }
}

}  // namespace

NamedTensors freeze(const Model& model, const std::vector<std::string>& patterns) {
  if (patterns.empty()) return {};
  const std::set<std::string> chosen = names_to_freeze(model, patterns);
  const NamedTensors parameters = model.parameters();
  NamedTensors frozen;
  std::set<const void*> identities;  // Tied weights are frozen under all their names.
  for (const auto& [name, tensor] : parameters) {
    if (chosen.contains(name) && identities.insert(tensor.unsafeGetTensorImpl()).second) frozen.add(name, tensor);
  }
  const auto still_trains = [&](const NamedTensor& each) {
    return each.tensor.requires_grad() && !identities.contains(each.tensor.unsafeGetTensorImpl());
  };
  if (std::ranges::none_of(parameters, still_trains)) {
    const bool has_tied = std::ranges::any_of(parameters, [&](const NamedTensor& each) {
      return each.tensor.requires_grad() && !chosen.contains(each.name);
    });
    throw InputError("freezing \"", detail::join(patterns, "\", \""), "\" would leave nothing to train",
                     has_tied ? ", as the other weights are tied to frozen ones" : "");
  }

  for (const NamedTensor& item : frozen) {
    item.tensor.set_requires_grad(false);
    item.tensor.mutable_grad().reset();
  }
  if (model.module()) freeze_statistics(*model.module(), chosen);
  return frozen;
}

}  // namespace kindling

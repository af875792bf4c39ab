#include <kindling/engine/step/detail/replay_assumptions.hpp>

#include <algorithm>
#include <set>

#include <torch/csrc/autograd/variable.h>

#include <kindling/engine/update/update.hpp>

namespace kindling::detail {
namespace {

bool has_hooks(const at::Tensor& weight) {
  return torch::autograd::impl::get_autograd_meta(weight) != nullptr && !torch::autograd::impl::hooks(weight).empty();
}

std::vector<std::shared_ptr<torch::nn::Module>> modules_of_step(const Engine& engine,
                                                                const std::optional<Model>& model) {
  auto modules = engine.tracked_modules();
  if (model && std::ranges::count(modules, model->module()) == 0) modules.push_back(model->module());
  return modules;
}

}  // namespace

ReplayAssumptions::ReplayAssumptions(const Engine& engine, const std::optional<Model>& model)
    : parts_(parts_of(engine)),
      modes_(engine.tracked_modules()),
      layers_(modules_of_step(engine, model)),
      replayables_(parts_.replayables.members()),
      metrics_(parts_.values.metrics) {
  std::set<const void*> seen;
  const auto add = [&](const NamedTensors& tensors) {
    for (const auto& [name, tensor] : tensors) {
      if (seen.insert(tensor.unsafeGetTensorImpl()).second)
        weights_.push_back({tensor, tensor.const_data_ptr(), tensor.requires_grad(), has_hooks(tensor)});
    }
  };
  for (const Update* update : parts_.updates.members()) add(update->optimizer().parameters());
  for (const auto& module : engine.tracked_modules()) add(Model(nullptr, module).parameters());
  if (model) add(model->tensors());
}

bool ReplayAssumptions::hold() const {
  constexpr auto metric = &MetricSet::Entry::metric;
  const auto is_unchanged = [](const Weight& each) {
    return each.tensor.const_data_ptr() == each.address && each.tensor.requires_grad() == each.trains &&
           has_hooks(each.tensor) == each.has_hooks;
  };
  return modes_.unchanged() && layers_.unchanged() && std::ranges::all_of(weights_, is_unchanged) &&
         replayables_ == parts_.replayables.members() &&
         std::ranges::equal(metrics_, parts_.values.metrics, {}, metric, metric);
}

void ReplayAssumptions::keep_gradients() {
  for (Weight& each : weights_) each.gradient = each.trains ? each.tensor.grad() : at::Tensor();
}

void ReplayAssumptions::forget_gradients() {
  for (Weight& each : weights_) each.gradient.reset();
}

void ReplayAssumptions::restore_gradients() const {
  for (const Weight& each : weights_) {
    if (each.trains) each.tensor.mutable_grad() = each.gradient;
  }
}

}  // namespace kindling::detail

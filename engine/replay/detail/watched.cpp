#include <kindling/engine/replay/detail/watched.hpp>

#include <algorithm>
#include <set>
#include <tuple>

#include <kindling/engine/replay/detail/fixed.hpp>
#include <kindling/engine/update/update.hpp>

namespace kindling::detail {

std::vector<at::Tensor> weights_of_step(const Engine& engine, const std::optional<Model>& model) {
  std::vector<at::Tensor> weights;
  std::set<const void*> seen;
  const auto add = [&](const NamedTensors& tensors) {
    for (const auto& [name, tensor] : tensors) {
      if (seen.insert(tensor.unsafeGetTensorImpl()).second) weights.push_back(tensor);
    }
  };
  for (const Update* update : parts_of(engine).updates.members()) add(update->optimizer().parameters());
  for (const auto& module : engine.tracked_modules()) add(Model(nullptr, module).parameters());
  if (model) add(model->tensors());
  return weights;
}

Assumptions assumptions_of_step(const Engine& engine, const std::optional<Model>& model) {
  Assumptions assumptions;
  auto modules = engine.tracked_modules();
  assumptions.add([modes = ModuleModes(modules)] { return modes.unchanged(); });
  if (model) modules.push_back(model->module());
  assumptions.add([layers = LayerSettings(modules)] { return layers.unchanged(); });
  for (const at::Tensor& weight : weights_of_step(engine, model)) {
    assumptions.add(
        [weight] { return std::tuple(weight.const_data_ptr(), weight.requires_grad(), has_gradient_hook(weight)); });
  }
  const EngineParts& parts = parts_of(engine);
  assumptions.add([&parts]() -> decltype(auto) { return parts.replayables.members(); });
  for (const Replayable* part : parts.replayables.members()) assumptions.add([part] { return part->replay_version(); });
  // The copy also keeps alive the accumulators that a replay writes to.
  assumptions.add([&now = parts.values.metrics, before = parts.values.metrics] {
    return std::ranges::equal(now, before, {}, &MetricSet::Entry::metric, &MetricSet::Entry::metric);
  });
  return assumptions;
}

}  // namespace kindling::detail

// The trainer, with a model whose gradients and validation losses come from a file, and a handler that records the
// weights after each step. The Python checks give torch.optim the same gradients.
#include <ATen/core/grad_mode.h>
#include <ATen/ops/stack.h>

#include <kindling/apps/trainer/registry.hpp>
#include <kindling/engine/io/safetensors.hpp>

namespace kd = kindling;
using kd::trainer::Section;

namespace {

kd::Model replaying_model(const std::filesystem::path& path) {
  const kd::NamedTensors script = kd::read_safetensors(path).tensors;
  const kd::NamedTensors weights{{"weight", script["weight"].requires_grad_()},
                                 {"bias", script["bias"].requires_grad_()}};
  const auto forward = [script, weights, step = int64_t{0}](const kd::Batch&) mutable {
    if (!at::GradMode::is_enabled()) return script["validation_loss"][step];
    at::Tensor loss = script["validation_loss"].new_zeros({});
    for (const auto& [name, weight] : weights) loss = loss.add(weight.mul(script[name + "_gradient"][step]).sum());
    ++step;
    return loss;
  };
  return {forward, weights};
}

void record_steps(const kd::trainer::Run& run) {
  const auto history = std::make_shared<std::map<std::string, std::vector<at::Tensor>>>();
  run.trainer.on(kd::iteration_completed, [history, model = run.model, optimizer = run.optimizer] {
    for (const auto& [name, weight] : model.parameters()) (*history)[name].push_back(weight.detach().clone());
    (*history)["lr"].push_back(kd::Value(optimizer->lr()).tensor());
  });
  run.trainer.on(kd::completed, [history, path = run.folder / "steps.safetensors"] {
    kd::Safetensors file;
    for (const auto& [name, values] : *history) file.tensors.add(name, at::stack(values));
    kd::write_safetensors(path, file);
  });
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  kd::trainer::Registry registry;
  registry.models.add("replay", "Replays gradients.", [](Section& section) {
    return [path = section.required<std::filesystem::path>("script", "The gradients.")](const auto&) {
      return replaying_model(path);
    };
  });
  registry.losses.add("given", "The model's output.", [](Section&) {
    return kd::trainer::LossChoice{[](const at::Tensor& loss, const at::Tensor&) { return loss; }};
  });
  registry.handlers.add("record", "Records each step.", [](Section&) { return record_steps; });
  return kd::trainer::main(argc, argv, registry);
}

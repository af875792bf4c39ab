// The whole `kindling` command line, with a step of your own: own_step train apps/examples/own_step.json
// It is a physics-informed network. It learns the solution of u' = -rate * u with u(0) = 1, from the equation alone.
#include <ATen/TensorOperators.h>
#include <torch/csrc/autograd/autograd.h>

#include <kindling/apps/trainer/registry.hpp>

namespace kd = kindling;

namespace {

auto decay_step(const kd::trainer::StepParts& parts, double rate) {
  const auto update = parts.make_update(parts.model.parameters());
  return [update, rate, model = parts.model](const kd::Batch& batch) {
    const at::Tensor x = batch["input"].detach().requires_grad_();
    const at::Tensor u = model(x);
    const at::Tensor slope = torch::autograd::grad({u.sum()}, {x}, {}, /*retain_graph=*/true, /*create_graph=*/true)[0];
    const at::Tensor loss = (slope + rate * u).square().mean() + (model(x.new_zeros({1, 1})) - 1).square().mean();
    update(loss);
    return kd::Output{{"loss", loss}};
  };
}

}  // namespace

int main(int argc, char** argv) {
  kd::trainer::Registry registry;
  registry.steps.add("decay", "Fits the model to a differential equation.", [](kd::trainer::Section& section) {
    const double rate = section.get("rate", 1.0, "How fast the solution decays.");
    return [=](const kd::trainer::StepParts& parts) { return decay_step(parts, rate); };
  });
  return kd::trainer::main(argc, argv, registry);
}

// forward_backward MODEL.pt2 BATCH.safetensors OUT.safetensors [--own-kernels]: an exported model's outputs and
// gradients. It prints what the passes have changed.
#include <iostream>

#include <ATen/Context.h>
#include <nlohmann/json.hpp>
#include <torch/nn/module.h>

#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>
#include <kindling/kindling.hpp>

namespace kd = kindling;

int main(int argc, char** argv) try {
  if (argc < 4) throw kd::InputError("it takes a model, a batch and the file to write");
  const kd::Model model = kd::exported(argv[1]);
  const kd::detail::OwnKernels kernels(argc > 4);
  auto& rewritten = dynamic_cast<kd::detail::Rewritten&>(*model.module());
  rewritten.allow_loss_alone();
  if (argc > 4) rewritten.arrange_weights();
  std::cout << nlohmann::json(rewritten.passes()) << '\n';
  kd::Batch batch;
  for (const auto& [name, tensor] : kd::read_safetensors(argv[2]).tensors) batch.set({name, tensor});
  kd::NamedTensors results;
  {
    const kd::EvaluationMode mode({model.module()});
    results.add("evaluation", model(batch).detach());
  }
  at::manual_seed(0);
  const kd::Output output = model.outputs(batch);
  const at::Tensor loss =
      output.find("loss") != nullptr ? output["loss"] : kd::loss::cross_entropy(output["prediction"], batch["target"]);
  loss.backward();
  results.add("loss", loss.detach());
  for (const auto& [name, tensor] : model.tensors()) {
    results.add("state/" + name, tensor.detach());
    if (tensor.grad().defined()) results.add("gradient/" + name, tensor.grad());
  }
  kd::write_safetensors(argv[3], {results});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

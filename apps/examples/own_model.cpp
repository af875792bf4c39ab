// The whole `kindling` command line, with a model of your own: own_model train apps/examples/own_model.json
#include <torch/nn/modules/linear.h>

#include <kindling/apps/trainer/registry.hpp>

namespace trainer = kindling::trainer;

namespace {

// A linear model, and a small network that learns what that one misses.
struct WideAndDeep : torch::nn::Module {
  WideAndDeep(const trainer::Task& task, int64_t width)
      : wide(register_module("wide", torch::nn::Linear(task.inputs, task.outputs))),
        hidden(register_module("hidden", torch::nn::Linear(task.inputs, width))),
        deep(register_module("deep", torch::nn::Linear(width, task.outputs))) {}

  at::Tensor forward(const at::Tensor& input) { return wide(input) + deep(hidden(input).tanh()); }

  torch::nn::Linear wide, hidden, deep;
};

}  // namespace

int main(int argc, char** argv) {
  trainer::Registry registry;
  registry.models.add("wide_and_deep", "A linear model plus one hidden layer.", [](trainer::Section& section) {
    const auto width = section.get<int64_t>("width", 32, "The hidden layer's width.", {.at_least = 1});
    return [=](const trainer::Task& task) { return std::make_shared<WideAndDeep>(task, width); };
  });
  return trainer::main(argc, argv, registry);
}

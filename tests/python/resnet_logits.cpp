// resnet_logits DEPTH WEIGHTS INPUT OUTPUT: writes a ResNet's "logits" for the "input" of a safetensors file.
#include <iostream>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/io/safetensors.hpp>
#include <kindling/models/resnet.hpp>
#include <kindling/models/weights.hpp>

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const at::Tensor input = kindling::read_safetensors(arguments.at(2)).tensors["input"];
  const kindling::Model model = kindling::resnet({.depth = std::stol(arguments[0]), .input_channels = input.size(1)});
  kindling::load_weights(model, arguments[1], {.allow_new_head = false});
  const kindling::EvaluationMode mode({model.module()});
  kindling::write_safetensors(arguments.at(3), {{{"logits", model({{"input", input}}).detach()}}});
  return 0;
} catch (...) {
  std::cerr << kindling::describe(std::current_exception()) << '\n';
  return 1;
}

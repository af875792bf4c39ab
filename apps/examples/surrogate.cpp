// A simulator keeps its own loop, and feeds each of its steps to an engine. The surrogate learns what a step does to a
// swarm of pendulums, and the program prints its R².
#include <iostream>

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/stack.h>

#include <kindling/kindling.hpp>

namespace kd = kindling;

int main() try {
  at::manual_seed(0);
  const kd::Model surrogate = kd::mlp({.inputs = 2, .hidden = {32}, .outputs = 2, .activation = kd::Activation::tanh});
  kd::Adam optimizer(surrogate.parameters(), {.lr = 0.01});
  kd::Engine trainer(kd::supervised_step(surrogate, optimizer, kd::loss::mse));
  trainer.add_metric("r2", kd::R2Score());
  trainer.attach(kd::EarlyStopping({.monitor = {"r2", kd::Goal::maximize, /*threshold=*/1e-3}, .patience = 2}));

  at::Tensor state = at::rand({256, 2}) * 3 - 1.5;  // Angles and their speeds.
  trainer.start();
  for (int tick = 1; tick <= 5000; ++tick) {
    const auto change = at::stack({state.select(1, 1), -state.select(1, 0).sin()}, 1);
    if (!trainer.step({{"input", state}, {"target", change}})) break;
    state = state + 0.001 * change;
    if (tick % 100 == 0) trainer.end_epoch();
  }
  trainer.finish();
  std::cout << trainer.metric("r2") << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// Reinforcement learning needs no data: each step plays a batch of episodes. Walkers on a line learn to head for 0,
// and the program prints their mean distance from it at the end of an episode.
#include <iostream>

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/rand.h>

#include <kindling/kindling.hpp>

namespace kd = kindling;

int main() try {
  at::manual_seed(0);
  const kd::Model policy = kd::mlp({.inputs = 1, .hidden = {16}, .outputs = 2});
  kd::Adam optimizer(policy.parameters(), {.lr = 0.03});
  kd::Update update(optimizer);
  double exploration = 0;

  kd::Engine trainer([&]() -> kd::Output {
    auto place = at::rand({128, 1}) * 4 - 2;
    auto log_chance = place.new_zeros(place.sizes());
    for (int move = 0; move < 10; ++move) {
      const auto choices = policy(place).div(exploration).log_softmax(1);
      const auto goes_right = at::rand(place.sizes()).lt(choices.narrow(1, 1, 1).exp()).to(at::kLong);
      log_chance = log_chance + choices.gather(1, goes_right);
      place = place + 0.4 * goes_right - 0.2;
    }
    const auto distance = place.abs();
    update((log_chance * (distance - distance.mean())).mean());
    return {{"distance", distance}};
  });
  trainer.attach(update);
  trainer.attach(kd::ValueSchedule([&](double now) { exploration = now; }, kd::schedule::Linear{.end_factor = 0.3}));
  trainer.add_metric("distance", kd::Average("distance"));
  trainer.run({.epochs = 5, .epoch_length = 30});
  std::cout << trainer.metric("distance") << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

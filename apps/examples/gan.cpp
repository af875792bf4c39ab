// Two optimizers in one step: a generator learns to draw from a normal distribution around 3, and prints its mean.
#include <iostream>

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/softplus.h>

#include <kindling/kindling.hpp>

namespace kd = kindling;

int main() try {
  at::manual_seed(0);
  const kd::Model generator = kd::mlp({.inputs = 4, .hidden = {16}, .outputs = 1});
  const kd::Model critic = kd::mlp({.inputs = 1, .hidden = {32}, .outputs = 1});
  kd::Adam generator_optimizer(generator.parameters(), {.lr = 0.002, .betas = {0.5, 0.99}});
  kd::Adam critic_optimizer(critic.parameters(), {.lr = 0.005, .betas = {0.5, 0.99}});
  kd::Update update_generator(generator_optimizer);
  kd::Update update_critic(critic_optimizer);

  const auto step = [&](const kd::Batch& batch) -> kd::Output {
    const auto fake = generator(at::randn({batch.size(), 4}));
    // Each Update drops its own parameters' gradients first, so the generator's pass leaves nothing in the critic.
    update_critic(at::softplus(-critic(batch["real"])).mean() + at::softplus(critic(fake.detach())).mean());
    update_generator(at::softplus(-critic(fake)).mean());
    return {{"fake", fake}};
  };
  kd::Engine trainer(kd::CapturedStep(step, {.required = true}));  // Each replay draws new noise.
  trainer.attach(update_generator);
  trainer.attach(update_critic);
  trainer.add_metric("mean", kd::Average("fake"));
  trainer.run(kd::Loader({{"real", at::randn({16000, 1}) / 2 + 3}}, {.batch_size = 64, .shuffle = true}),
              {.epochs = 4});
  std::cout << trainer.metric("mean") << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

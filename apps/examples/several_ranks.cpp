// A step of your own on several ranks: several_ranks [COUNT], or under torchrun, mpirun or srun. It prints the last
// epoch's loss, which does not depend on the count.
#include <iostream>

#include <ATen/Context.h>

#include <kindling/kindling.hpp>

namespace kd = kindling;

int main(int argc, char** argv) try {
  if (const auto status = kd::launch_ranks(argc > 1 ? std::stoi(argv[1]) : 1, argv)) return *status;
  const auto group = kd::join_group();
  const at::Device device = kd::choose_device(*group);

  at::manual_seed(0);
  const kd::Model model = kd::mlp({.inputs = 3, .hidden = {32}, .outputs = 1, .activation = kd::Activation::tanh});
  model.to(device);
  kd::Sgd optimizer(model.parameters(), {.lr = 0.1});
  kd::Update update(optimizer);
  const auto step = [&](const kd::Batch& batch) -> kd::Output {
    const auto loss = kd::loss::huber(model(batch), batch["target"]);
    update(loss);  // This averages over the ranks.
    return {{"loss", loss}};
  };
  kd::Engine trainer(step, {.group = group});
  trainer.attach(update);
  trainer.add_metric("loss", kd::Average("loss"));
  trainer.run(kd::Loader(kd::synthetic({.rows = 2000}), {.shuffle = true, .device = device}), {.epochs = 3});

  const double loss = trainer.metric("loss");  // Every rank must ask.
  if (group->rank() == 0) std::cout << loss << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// A step of your own, with a validation engine, loggers and checkpoints: custom_step RUN_DIR
#include <iostream>

#include <ATen/Context.h>
#include <ATen/ops/cross_entropy_loss.h>

#include <kindling/kindling.hpp>

namespace kd = kindling;

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argc > 1 ? argv[1] : "runs/custom_step";
  at::manual_seed(0);
  const at::Device device = kd::choose_device();
  const auto [train, held_out] = kd::synthetic({.rows = 10000, .classes = 4}).split(0.1, /*seed=*/0);
  const kd::Model model = kd::mlp({.inputs = 3, .hidden = {64, 64}, .outputs = 4});
  model.to(device);

  kd::AdamW optimizer(model.parameters(), {.lr = 0.02});
  kd::Update update(optimizer, {.clip_norm = 1});
  const auto step = [&](const kd::Batch& batch) -> kd::Output {
    const auto loss =
        at::cross_entropy_loss(model(batch), batch["target"], {}, at::Reduction::Mean, -100, /*label_smoothing=*/0.05);
    update(loss);
    return {{"loss", loss}};
  };
  // The step is recorded and then replayed, which is faster. Without CapturedStep, its code would run for each batch.
  kd::Engine trainer(kd::CapturedStep(step, {.required = true}));
  trainer.track("model", model);
  trainer.attach(update);
  trainer.add_metric("loss", kd::Average("loss"));

  kd::Engine evaluator(kd::evaluation_step(model));
  evaluator.add_metric("accuracy", kd::Accuracy());
  evaluator.add_metric("f1", kd::F1Score());
  trainer.attach(kd::Validation(evaluator, kd::Loader(held_out, {.device = device})));

  trainer.attach(kd::Schedule(optimizer, kd::schedule::Cosine()));
  trainer.attach(kd::TableLogger(std::cerr));
  trainer.attach(kd::TensorBoardLogger(folder, {.when = kd::iteration_completed.every(20), .learning_rates = true}));
  trainer.attach(kd::Checkpoint(folder / "checkpoints", {.resume = true}));
  trainer.run(kd::Loader(train, {.shuffle = true, .device = device}), {.epochs = 10});
  std::cout << trainer.metric("val/accuracy") << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

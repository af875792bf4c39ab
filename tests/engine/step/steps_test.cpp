#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include "support/common.hpp"

namespace test {
namespace {

torch::nn::Sequential small_network() {
  at::manual_seed(3);
  return torch::nn::Sequential(torch::nn::Linear(3, 8), torch::nn::Tanh(), torch::nn::Linear(8, 1));
}

kd::Loader small_loader() { return kd::Loader(kd::synthetic({.rows = 50}), {.batch_size = 8, .shuffle = true}); }

}  // namespace

TEST_CASE("the ready-made step trains as a plain LibTorch loop does", "[engine]") {
  auto expected = small_network();
  torch::optim::SGD stock(expected->parameters(), torch::optim::SGDOptions(0.1).momentum(0.9));
  kd::Loader loader = small_loader();
  double loss_sum = 0;
  for (int epoch = 0; epoch < 3; ++epoch) {
    loss_sum = 0;
    for (const kd::Batch& batch : loader) {
      stock.zero_grad();
      const at::Tensor loss = at::mse_loss(expected->forward(batch["input"]), batch["target"]);
      loss.backward();
      stock.step();
      loss_sum += loss.item<double>() * static_cast<double>(batch.size());
    }
  }

  auto model = small_network();
  kd::Sgd optimizer(model->named_parameters(), {.lr = 0.1, .momentum = 0.9});
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse));
  trainer.add_metric("loss", kd::Average("loss"));
  trainer.add_metric("mse", kd::MeanSquaredError());
  trainer.run(small_loader(), {.epochs = 3});
  for (const auto& item : model->named_parameters())
    CHECK(item.value().allclose(expected->named_parameters()[item.key()], 0, 1e-5));
  CHECK(trainer.metric("loss").number() == Approx(loss_sum / 50));
  CHECK(trainer.metric("mse").number() == Approx(loss_sum / 50));
}

TEST_CASE("a stock optimizer is scheduled, saved and restored", "[engine]") {
  struct Stock {
    explicit Stock(bool adam) {
      if (adam) optimizer = std::make_shared<torch::optim::Adam>(model->parameters(), 0.01);
      if (!adam) optimizer = std::make_shared<torch::optim::RMSprop>(model->parameters(), 0.01);
      trainer.emplace(kd::supervised_step(model, *optimizer, kd::loss::mse, {.accumulate = 2}));
      trainer->attach(kd::Schedule(optimizer, kd::schedule::Exponential{.gamma = 0.5}));
      trainer->track("network", model);
      trainer->track("optimizer", *optimizer);
    }
    void run() { trainer->run(small_loader(), {.epochs = 3}); }

    torch::nn::Sequential model = small_network();
    std::shared_ptr<torch::optim::Optimizer> optimizer;
    std::optional<kd::Engine> trainer;
  };
  const bool adam = GENERATE(true, false);
  Stock unbroken(adam);
  kd::StateDict state;
  unbroken.trainer->on(kd::iteration_completed.once(10), [&](kd::Engine& e) { state = e.save(); });
  unbroken.run();
  CHECK(unbroken.optimizer->param_groups()[0].options().get_lr() == 0.0025);
  CHECK(state.child("objects/network").tensors().size() == 4);
  CHECK(state.child("objects/model").empty());

  Stock resumed(adam);
  resumed.trainer->load(state);
  resumed.run();
  CHECK(identical(resumed.model->named_parameters(), unbroken.model->named_parameters()));
}

TEST_CASE("the evaluation step uses evaluation mode, and gives the model its mode back", "[engine]") {
  torch::nn::Dropout dropout(0.9);
  kd::Engine evaluator(kd::evaluation_step(dropout, kd::loss::l1));
  evaluator.add_metric("loss", kd::Average("loss"));
  evaluator.run(std::vector{std::pair(at::ones({50}), at::ones({50}))});
  CHECK(evaluator.metric("loss").number() == 0);
  CHECK(dropout->is_training());
}

TEST_CASE("weights of another shape are refused, and the model is untouched", "[engine]") {
  const kd::Model model = torch::nn::Linear(4, 5);
  const kd::StateDict before = model.save();
  CHECK_THROWS_WITH(model.load(kd::Model(torch::nn::Linear(4, 3)).save()),
                    has("\"weight\"") && has("[5, 4]") && has("[3, 4]"));
  CHECK(identical(model.tensors(), before.tensors()));
}

TEST_CASE("a captured step that moves on to another engine is given that one", "[engine]") {
  const kd::Engine* given = nullptr;
  kd::CapturedStep step([&](kd::Engine& engine, const kd::Batch&) { given = &engine; });
  const auto call = [&](kd::Engine& engine, const kd::Batch& batch) { return step(engine, batch); };
  kd::Engine first(call);
  kd::Engine second(call);
  for (kd::Engine* engine : {&first, &second}) {
    engine->run({.iterations = 1});
    CHECK(given == engine);
  }
}

}  // namespace test

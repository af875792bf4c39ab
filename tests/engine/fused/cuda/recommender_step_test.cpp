#include "support/all_handlers.hpp"
#include "support/fused.hpp"

namespace test {

TEST_CASE("a fused recommender step on a device is float64 autograd's, with very popular items", "[fused_cuda]") {
  const at::Device device = accelerator();
  const auto [factors, batch_size] =
      GENERATE(table<int64_t, int64_t>({{1, 1}, {7, 33}, {64, 300}, {21, 700}, {132, 64}}));
  const auto loss = GENERATE(kd::loss::mse, kd::loss::l1);
  const at::Generator random = seeded(factors);
  const int64_t rows = 2 * batch_size + 1;
  const at::Tensor items = at::rand({rows, 1}, random).pow(4).mul(9).to(at::kInt);
  const kd::Dataset data{{"input", at::cat({at::randint(200, {rows, 1}, random, at::kInt), items}, 1)},
                         {"target", at::randn({rows}, random)}};
  const kd::RecommenderOptions shape{.users = 200, .items = 9, .factors = factors, .mean = 0.5, .deviation = 0.1};
  at::manual_seed(0);
  const kd::Model reference = kd::recommender(shape);
  reference.module()->to(at::kDouble);
  kd::Sgd reference_optimizer(reference.parameters(), {.lr = 0.05});
  const kd::Model model = kd::recommender(shape);
  model.to(device);
  kd::Sgd optimizer(model.parameters(), {.lr = 1024});  // So that the weights' change shows the gradient precisely.
  kd::Engine fused(kd::supervised_step(model, optimizer, loss));
  fused.on(kd::iteration_started, [&] { model.tensors().copy_from(reference.tensors()); });
  fused.on(kd::iteration_completed, [&] {
    const at::Tensor target = fused.batch()["target"].cpu();
    reference_optimizer.zero_grad();
    const at::Tensor prediction = reference(fused.batch()["input"].cpu());
    const at::Tensor expected_loss = loss(prediction, target);
    expected_loss.backward();
    std::vector<at::Tensor> actual;
    std::vector<at::Tensor> expected;
    for (const auto& [name, table] : reference.parameters()) {
      actual.push_back(table.to(at::kFloat).sub(model.tensors()[name].cpu()).div(1024));
      expected.push_back(table.grad().to_dense());
    }
    REQUIRE(fused.step_report().path == kd::StepPath::fused);
    REQUIRE(fused.output()["target"].cpu().equal(target));
    REQUIRE(fused.output()["loss"].item<double>() == Approx(expected_loss.item<double>()).margin(1e-6));
    const bool is_at_kink = prediction.view(-1).sub(target).abs().min().item<double>() < 1e-5;
    if (!is_at_kink) REQUIRE(relative_error(actual, expected) < 1e-4);
    reference_optimizer.step();
  });
  fused.run(kd::Loader(data, {.batch_size = batch_size, .shuffle = true, .device = device}), {.epochs = 6});
}

TEST_CASE("a fused recommender on a device stays with the sparse optimizers, and resumes bit for bit", "[fused_cuda]") {
  const at::Device device = accelerator();
  const at::Generator random = seeded(0);
  const kd::Dataset data{{"input", at::randint(400, {900, 2}, random, at::kLong)},
                         {"target", at::randn({900, 1}, random)}};
  for (const auto& [name, make_optimizer] : all_optimizers()) {
    if (!has_fused_rule(name)) continue;
    const auto changes = [&, make = make_optimizer](at::Device where, kd::StepPath path, kd::StateDict& state) {
      at::manual_seed(0);
      const kd::Model model = kd::recommender({.users = 400, .items = 400, .factors = 8});
      const kd::StateDict before = model.save();
      model.to(where);
      kd::Engine trainer(kd::supervised_step(model, make(model.parameters()), kd::loss::mse, {.path = path}));
      if (!state.empty()) trainer.load(state);
      trainer.on(kd::iteration_completed.once(7), [&] { state = trainer.save(); });
      trainer.run(kd::Loader(data, {.batch_size = 280, .shuffle = true, .device = where}), {.epochs = 5});
      std::vector<at::Tensor> differences;
      for (const auto& [key, table] : model.parameters()) differences.push_back(table.cpu().sub(before.tensor(key)));
      return differences;
    };
    CAPTURE(name);
    kd::StateDict unused;
    kd::StateDict saved;
    const auto unbroken = changes(device, kd::StepPath::fused, saved);
    CHECK(relative_error(unbroken, changes(at::kCPU, kd::StepPath::eager, unused)) < 1e-3);
    CHECK(relative_error(changes(device, kd::StepPath::fused, saved), unbroken) == 0);
  }
}

TEST_CASE("an id out of range is an error on a device, and its sample trains nothing", "[fused_cuda]") {
  const at::Device device = accelerator();
  const at::Tensor ids = at::ones({40, 2}, at::kLong);
  ids[GENERATE(0, 25, 39)][GENERATE(0, 1)].fill_(GENERATE(int64_t{3}, int64_t{-1}, int64_t{1} << 32));
  const kd::Model model = kd::recommender({.users = 3, .items = 3});
  const kd::StateDict before = model.save();
  model.to(device);
  kd::Sgd optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse));
  kd::Loader loader({{"input", ids}, {"target", at::ones({40})}}, {.batch_size = 4, .device = device});
  CHECK_THROWS_WITH(trainer.run(loader), has("3 users and 3 items"));
  for (const auto& [name, table] : model.parameters()) {
    for (const int row : {0, 2}) CHECK(table.cpu()[row].equal(before.tensor(name)[row]));
  }
}

}  // namespace test

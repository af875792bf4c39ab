#include <kindling/engine/kernels/simd/detail/arrays.hpp>

#include "support/fused.hpp"

namespace test {

TEST_CASE("each of 100 fused recommender steps is float64 autograd's, with repeated ids", "[fused]") {
  const auto [factors, batch_size] = GENERATE(table<int64_t, int64_t>({{1, 1}, {7, 33}, {64, 300}, {21, 700}}));
  const auto loss = GENERATE(kd::loss::mse, kd::loss::l1);
  const at::Generator random = seeded(factors);
  const int64_t rows = 2 * batch_size + 1;
  const kd::Dataset data{
      {"input",
       at::cat({at::randint(200, {rows, 1}, random, at::kInt), at::randint(9, {rows, 1}, random, at::kInt)}, 1)},
      {"target", at::randn({rows}, random)}};
  const kd::RecommenderOptions shape{.users = 200, .items = 9, .factors = factors, .mean = 0.5};
  at::manual_seed(0);
  const kd::Model reference = kd::recommender(shape);
  reference.module()->to(at::kDouble);
  kd::Sgd reference_optimizer(reference.parameters(), {.lr = 0.05});
  const kd::Model model = kd::recommender(shape);
  kd::Sgd optimizer(model.parameters(),
                    {.lr = 1024});  // So that the change of the weights shows the gradient precisely.
  kd::Engine fused(kd::supervised_step(model, optimizer, loss, {.path = kd::StepPath::fused}));
  fused.start();
  kd::Loader loader(data, {.batch_size = batch_size, .shuffle = true});
  for (int step = 0; step < 100; ++step) {
    const kd::Batch untouched = *loader.begin();
    const kd::Batch copy = untouched;  // NOLINT(performance-unnecessary-copy-initialization): this one gathers.
    reference_optimizer.zero_grad();
    const at::Tensor prediction = reference(copy);
    const at::Tensor expected_loss = loss(prediction, copy["target"]);
    expected_loss.backward();
    const bool at_kink = prediction.view(-1).sub(copy["target"]).abs().min().item<double>() < 1e-3;
    kd::detail::simd::for_each_instruction_set([&, width = factors](const std::string& set) {
      CAPTURE(width, step, set);
      model.tensors().copy_from(reference.tensors());
      fused.step(untouched);
      std::vector<at::Tensor> actual;
      std::vector<at::Tensor> expected;
      for (const auto& [name, table] : reference.parameters()) {
        actual.push_back(table.to(at::kFloat).sub(model.tensors()[name]).div(1024));
        expected.push_back(table.grad().to_dense());
      }
      REQUIRE(fused.output()["loss"].item<double>() == Approx(expected_loss.item<double>()).margin(1e-6));
      if (!at_kink) REQUIRE(relative_error(actual, expected) < 1e-4);
    });
    reference_optimizer.step();
  }
}

TEST_CASE("a fused recommender stays with the sparse optimizers, and refuses an id out of range", "[fused]") {
  const at::Generator random = seeded(0);
  const kd::Dataset data{{"input", at::randint(400, {900, 2}, random, at::kLong)},
                         {"target", at::randn({900, 1}, random)}};
  for (const auto& [name, make_optimizer] : all_optimizers()) {
    const auto changes = [&, make = make_optimizer](kd::StepPath path) {
      at::manual_seed(0);
      const kd::Model model = kd::recommender({.users = 400, .items = 400, .factors = 5});
      const kd::StateDict before = model.save();
      kd::Engine trainer(kd::supervised_step(model, make(model.parameters()), kd::loss::mse, {.path = path}));
      trainer.run(kd::Loader(data, {.batch_size = 280, .shuffle = true}), {.epochs = 5});
      trainer.restart({});
      CHECK_THROWS_WITH(trainer.run(std::vector{std::pair(labels({0, 400}).view({1, 2}), floats({1}))}),
                        has("400 items"));
      std::vector<at::Tensor> differences;
      for (const auto& [key, table] : model.parameters()) differences.push_back(table.sub(before.tensor(key)));
      return differences;
    };
    CAPTURE(name);
    if (has_fused_rule(name)) {
      CHECK(relative_error(changes(kd::StepPath::fused), changes(kd::StepPath::eager)) < 1e-3);
    } else {
      CHECK_THROWS_WITH(changes(kd::StepPath::fused), has("needs SGD, Adam, AdamW or Adagrad"));
    }
  }
}

}  // namespace test

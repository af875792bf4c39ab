#include <kindling/engine/kernels/simd/detail/arrays.hpp>
#include <kindling/models/tabular.hpp>

#include "support/fused.hpp"

namespace test {

TEST_CASE("a fused step of tabular has autograd's gradients, with the same dropout and hidden categories", "[fused]") {
  using Categories = std::vector<std::vector<int64_t>>;
  const auto [columns, hidden, samples] = GENERATE(table<Categories, Ints, int64_t>({
      {{{}, {0, 5, 40}, {}, {0, 9, 2}}, {70, 17}, 150},
      {{{}}, {}, 1},
      {{{0, 30, 30}}, {5}, 64},
  }));
  const auto loss = GENERATE(kd::loss::mse, kd::loss::cross_entropy);
  const int64_t accumulate = GENERATE(1, 2);
  const at::Generator random = seeded(samples);
  at::Tensor input = at::randn({2 * samples, std::ssize(columns)}, random);
  for (size_t i = 0; i < columns.size(); ++i) {
    if (!columns[i].empty()) input.select(1, static_cast<int64_t>(i)).random_(-1, 4, random);
  }
  const at::Tensor target =
      loss == kd::loss::mse ? at::randn({2 * samples, 3}, random) : at::randint(3, {2 * samples}, random, at::kLong);

  // The changes of the weights, and then the last batch's loss and prediction.
  const auto outcome = [&, &columns = columns, &hidden = hidden, size = samples](kd::StepPath path) {
    at::manual_seed(0);
    const kd::Model model = kd::tabular({.category_rows = columns, .outputs = 3, .hidden = hidden, .members = 3});
    model.parameters()[c10::str("layer", hidden.size(), ".weight")].detach().normal_(0, 0.01);
    std::vector<at::Tensor> changes;
    for (const auto& each : model.parameters()) changes.push_back(each.tensor.detach().clone());
    kd::Sgd optimizer(model.parameters(), {.lr = 1e-5});
    kd::Engine trainer(kd::supervised_step(model, optimizer, loss, {.accumulate = accumulate, .path = path}));
    trainer.run(kd::Loader({{"input", input}, {"target", target}}, {.batch_size = size}));
    for (size_t i = 0; const auto& each : model.parameters()) changes[i++].sub_(each.tensor.detach());
    changes.insert(changes.end(), {trainer.output()["loss"], trainer.output()["prediction"]});
    return changes;
  };
  const std::vector<at::Tensor> expected = outcome(kd::StepPath::eager);
  kd::detail::simd::for_each_instruction_set([&](const std::string& set) {
    const std::vector<at::Tensor> actual = outcome(kd::StepPath::fused);
    for (size_t i = 0; i < actual.size(); ++i) {
      CAPTURE(set, i);
      CHECK(relative_error({actual[i]}, {expected[i]}) < 5e-3);  // A change is a small difference of float32 values.
    }
  });
}

TEST_CASE("tabular's kernels predict as its operators do, in any batch and in a replay", "[fused]") {
  const int64_t samples = GENERATE(1, 150);
  const at::Generator random = seeded(samples);
  const kd::Model model = kd::tabular({.category_rows = {{}, {0, 5, 40}, {}}, .outputs = 3, .hidden = {70, 17}});
  model.parameters()["layer2.weight"].detach().normal_(0, 0.01, random);
  const at::Tensor input = at::randn({6 * samples, 3}, random).mul_(3);
  input.select(1, 1).random_(-1, 4, random);

  const auto predictions = [&](int64_t batch_size, bool exact, kd::StepPath path) {
    kd::Engine evaluator(kd::evaluation_step(model, {}, {.path = path}), {.exact = exact});
    std::vector<at::Tensor> all;
    evaluator.on(kd::iteration_completed, [&](kd::Engine& e) { all.push_back(e.output()["prediction"].clone()); });
    evaluator.run(kd::Loader({{"input", input}}, {.batch_size = batch_size}));
    CHECK(evaluator.step_report().path == path);
    return at::cat(all);
  };
  const at::Tensor expected = predictions(samples, /*exact=*/true, kd::StepPath::eager);
  kd::detail::simd::for_each_instruction_set([&](const std::string& set) {
    CAPTURE(set);
    const at::Tensor actual = predictions(samples, /*exact=*/false, kd::StepPath::eager);
    CHECK(relative_error({actual}, {expected}) < 1e-5);
    CHECK(actual.equal(predictions(2 * samples, /*exact=*/false, kd::StepPath::eager)));
    CHECK(actual.equal(predictions(samples, /*exact=*/false, kd::StepPath::graph)));
  });
  input[0][0] = std::nan("");
  CHECK(predictions(samples, /*exact=*/false, kd::StepPath::eager)[0].isnan().all().item<bool>());
}

}  // namespace test

// What a run would otherwise lose, or get wrong, without a word.
#include <torch/optim/lbfgs.h>

#include "support/common.hpp"

namespace test {
namespace {

// It attaches an Update, and tracks no model.
struct Untracked {
  explicit Untracked(const std::filesystem::path& folder) {
    engine.attach(update);
    engine.attach(kd::Checkpoint(folder, {.resume = true}));
  }

  at::Tensor weight = parameter({0});
  kd::Sgd optimizer{{{"weight", weight}}, {.lr = 1}};
  kd::Update update{optimizer};
  kd::Engine engine{[this] { update(weight.sum()); }};
};

}  // namespace

TEST_CASE("a checkpoint has an optimizer's parameters if, and only if, no tracked model does", "[handlers]") {
  const TemporaryFolder folder;
  Untracked(folder.path).engine.run({.iterations = 2});
  Untracked resumed(folder.path);
  resumed.engine.run({.iterations = 5});
  CHECK(resumed.weight.item<double>() == -5);
  resumed.engine.track("model", resumed.weight);
  const kd::StateDict tracked = resumed.engine.save();
  CHECK(tracked.child("parameters").empty());

  const CapturedWarnings warnings;
  Untracked(folder / "other").engine.load(tracked);
  CHECK_THAT(warnings.text, has("parameters were not tracked"));
}

TEST_CASE("an optimizer that cannot be saved is refused before the first step", "[handlers]") {
  const TemporaryFolder folder;
  const at::Tensor weight = parameter({1});
  torch::optim::LBFGS optimizer({weight});
  kd::Engine engine([&] {
    optimizer.step([&] {
      at::Tensor loss = weight.square().sum();
      loss.backward();
      return loss;
    });
  });
  engine.track("optimizer", optimizer);
  engine.attach(kd::Checkpoint(folder.path));
  CHECK_THROWS_WITH(engine.run({.iterations = 3}), has("cannot save") && has("LBFGS"));
  CHECK(engine.iteration() == 0);
}

TEST_CASE("a metric with no row that counts is NaN, and a monitor says if it never was more", "[handlers]") {
  const TemporaryFolder folder;
  kd::Engine evaluator([] { return kd::Output{{"prediction", at::ones({1, 2})}, {"target", labels({-1})}}; });
  evaluator.add_metric("accuracy", kd::Accuracy({.ignore_index = -1}));
  kd::Engine trainer([] {});
  trainer.attach(kd::Validation(evaluator, Ints{1}));
  const kd::MonitorOptions monitor{"val/accuracy"};
  const int handler = GENERATE(0, 1, 2);
  if (handler == 0) trainer.attach(kd::EarlyStopping({monitor, 2}));
  if (handler == 1) trainer.attach(kd::BestWeights(monitor, {{"weight", at::ones({1})}}));
  if (handler == 2) trainer.attach(kd::Checkpoint(folder.path, {.keep_best = 1, .monitor = monitor}));
  const CapturedWarnings warnings;
  trainer.run(Ints{1}, {.epochs = 3});
  CHECK(std::isnan(trainer.metric("val/accuracy").number()));
  CHECK_THAT(warnings.text, has("\"val/accuracy\" has only ever been NaN"));
}

TEST_CASE("a run cannot be made longer only if its schedule leads to its end", "[handlers]") {
  const auto extend = [](const auto& curve) {
    kd::Sgd optimizer({{"weight", parameter({0})}});
    kd::Engine engine([] {});
    engine.attach(kd::Schedule(optimizer, curve, {.warmup = 2}));
    engine.run(Ints{1, 2, 3}, {.epochs = 2});
    engine.run(Ints{1, 2, 3}, {.epochs = 4});
    return engine.iteration();
  };
  using namespace kd::schedule;
  CHECK(extend(Constant()) == 12);
  CHECK(extend(Step()) == 12);
  CHECK(extend(Restarts{2}) == 12);
  CHECK_THROWS_WITH(extend(Cosine()), has("has ended"));
  CHECK_THROWS_WITH(extend(OneCycle()), has("has ended"));
  CHECK_THROWS_WITH(extend([](const Point& at) { return at.position < at.length ? 1.0 : 0.0; }), has("has ended"));
}

TEST_CASE("confident logits are ranked, and do not become ties", "[metrics]") {
  const double size = GENERATE(1.0, 100.0);
  const at::Tensor two = floats({0, 50, 0, 60, 0, 70, 0, 80}).view({4, 2}).mul(size);
  for (const at::Tensor& logits : {two, at::cat({two, at::full({4, 1}, -9.0)}, 1)}) {
    kd::RocAuc area;
    kd::AveragePrecision precision;
    kd::RocCurve curve(1);
    for (kd::Metric* metric : std::array<kd::Metric*, 3>{&area, &precision, &curve})
      metric->update(logits, labels({0, 0, 1, 1}));
    CHECK(area.compute().number() == 1);
    CHECK(precision.compute().number() == 1);
    CHECK(
        all_near(numbers_in(curve.compute().tensor()[2].slice(0, 1)), {1, 1, 1, 1}));  // Thresholds are probabilities.
  }
}

TEST_CASE("a sharded checkpoint loads through its index", "[io]") {
  const TemporaryFolder folder;
  kd::write_safetensors(folder / "model-1.safetensors", {{{"0.weight", floats({1, 2}).view({1, 2})}}});
  kd::write_safetensors(folder / "model-2.safetensors", {{{"0.bias", floats({3})}}});
  const auto index = [&](const std::string& bias_file) {
    return folder.write(
        "model.safetensors.index.json",
        R"({"metadata": {"total_size": 12}, "weight_map": {"0.weight": "model-1.safetensors", "0.bias": ")" +
            bias_file + "\"}}");
  };
  const kd::Model model = kd::mlp({.inputs = 2, .outputs = 1});
  kd::load_weights(model, index("model-2.safetensors"));
  CHECK(model(at::ones({1, 2})).item<double>() == 6);
  CHECK_THROWS_WITH(kd::read_safetensors(index("model-3.safetensors")), has("model-3.safetensors: cannot open"));
  CHECK_THROWS_WITH(kd::read_safetensors(index("model-1.safetensors")), has("lacks the tensor \"0.bias\""));
  CHECK_THROWS_WITH(kd::read_safetensors(index("../model-2.safetensors")), has("beside the index"));
  CHECK_THROWS_WITH(kd::read_safetensors(index("\"")), has("no index of shards"));
}

}  // namespace test

#include <cmath>

#include "support/sinks.hpp"

namespace test {
namespace {

// One weight w under SGD. A batch's number x gives the loss x * w, so the gradient x.
struct OneWeight {
  explicit OneWeight(const kd::UpdateOptions& options = {}) : update(optimizer, options) {
    engine.track("model", model);
    engine.attach(update);
  }

  at::Tensor weight = parameter({0});
  kd::Model model{nullptr, kd::NamedTensors{{"w", weight}}};
  kd::Sgd optimizer{model.parameters(), {.lr = 1}};
  kd::Update update;
  kd::Engine engine{[this](const kd::Batch& batch) { update(weight.sum().mul(batch.number())); }};
};

}  // namespace

TEST_CASE("the weight average follows optimizer steps, and an evaluator sees it", "[handlers]") {
  OneWeight run({.accumulate = 2});
  const auto average = run.engine.attach(kd::WeightAverage(run.model, {.decay = 0.5, .ramp_up = false}));
  Numbers seen;
  kd::Engine evaluator([&] { seen.push_back(run.weight.item<double>()); });
  average->use_in(evaluator);
  run.engine.attach(kd::Validation(evaluator, Ints{0}));
  run.engine.run(Ints{-2, -2, -4, -4, -2}, {.epochs = 1});  // w is 2, 6, 8, and its average 2, 4, 6.
  CHECK(seen == Numbers{6});
  CHECK(numbers_in(average->weights()["w"]) == Numbers{6});
  CHECK(numbers_in(run.weight) == Numbers{8});
}

TEST_CASE("the weight average warms up", "[handlers]") {
  OneWeight run;
  const auto average = run.engine.attach(kd::WeightAverage(run.model));
  run.engine.run(Ints{0, -11}, {.epochs = 1});  // The second update has a decay of 2/11.
  CHECK(average->weights()["w"].item<double>() == Approx(9));
}

TEST_CASE("the search for a rate finds a stable one, ends at divergence, and changes nothing", "[handlers]") {
  const at::Tensor weight = parameter({1});
  kd::Sgd optimizer(kd::NamedTensors{{"w", weight}}, {.lr = 0.5});
  kd::Update update(optimizer);
  kd::Engine engine([&]() -> kd::Output {
    const at::Tensor loss = weight.square().sum().mul(50).add(1);  // SGD is stable below a rate of 0.02.
    update(loss);
    return {{"loss", loss}};
  });
  engine.attach(update);
  CHECK_THROWS_WITH(kd::find_lr(engine, optimizer, Ints{0}), has("track the model"));
  engine.track("model", weight);

  const kd::LrSearch search = kd::find_lr(engine, optimizer, Ints{0, 0}, {.start = 1e-6, .end = 1e3, .iterations = 91});
  CHECK(search.rates.at(10) == Approx(1e-5));
  CHECK(search.losses.front() == Approx(51));
  CHECK(search.rates.back() > 0.02);
  CHECK(search.rates.back() < 1);
  CHECK(search.suggestion > 1e-4);
  CHECK(search.suggestion < 0.02);
  CHECK(numbers_in(weight) == Numbers{1});
  CHECK(optimizer.lr() == 0.5);
  CHECK(engine.run(Ints{0, 0}, {.epochs = 1}).global_step == 2);

  engine.attach(kd::Schedule(optimizer, kd::schedule::Constant()));
  CHECK_THROWS_WITH(kd::find_lr(engine, optimizer, Ints{0}), has("before you attach"));
}

TEST_CASE("the store keeps copies of one epoch's outputs", "[handlers]") {
  const at::Tensor reused = floats({0, 0});
  kd::Engine engine([&](kd::Engine& e) -> kd::Output { return {{"pair", reused.add_(1)}, {"step", e.iteration()}}; });
  const auto store = engine.attach(kd::OutputStore({"pair", "step"}));
  engine.run({.epochs = 2, .epoch_length = 2});
  CHECK(numbers_in((*store)["pair"]) == Numbers{3, 3, 4, 4});
  CHECK(numbers_in((*store)["step"]) == Numbers{3, 4});
  CHECK_THROWS_WITH((*store)["pairs"], has("does not keep \"pairs\""));
}

TEST_CASE("a number of the user's follows its curve", "[handlers]") {
  double value = -1;
  Numbers seen;
  kd::Engine engine([&] { seen.push_back(value); });
  const auto set = [&](double now) { value = now; };
  SECTION("between points") {
    engine.attach(kd::ValueSchedule(set, kd::schedule::Piecewise{{{1, 0}, {3, -1}}}, {.base = 4}));
    engine.run({.iterations = 5});
    CHECK(seen == Numbers{0, 0, -2, -4, -4});
  }
  SECTION("over the length that the run began with") {
    engine.attach(kd::ValueSchedule(set, kd::schedule::Linear()));
    engine.run({.iterations = 4});
    engine.run({.iterations = 6});
    CHECK(seen == Numbers{1, 0.75, 0.5, 0.25, 0, 0});
  }
  SECTION("by epochs") {
    engine.attach(kd::ValueSchedule(set, kd::schedule::Exponential{0.5}));
    engine.run({.epochs = 2, .epoch_length = 2});
    CHECK(seen == Numbers{1, 1, 0.5, 0.5});
  }
}

TEST_CASE("a timer counts whole intervals, and publishes each", "[handlers]") {
  kd::Engine engine([] {});
  const auto sink = std::make_shared<MemorySink>();
  engine.attach(kd::Logger(sink));
  const auto epochs = engine.attach(kd::Timer({.publish = "seconds"}));
  const auto steps = engine.attach(kd::Timer({kd::iteration_started, kd::iteration_completed}));
  engine.run({.epochs = 2, .epoch_length = 3});
  CHECK(epochs->count() == 2);
  CHECK(steps->count() == 6);
  CHECK(steps->total() < epochs->total());
  CHECK(sink->column("seconds").at(0) + sink->column("seconds").at(1) == epochs->total());
  CHECK(epochs->mean() == epochs->total() / 2);
}

}  // namespace test

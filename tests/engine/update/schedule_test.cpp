#include "support/common.hpp"

namespace test {
namespace {

// Notes the rate that each batch is stepped with.
struct Scheduled {
  template <class Curve>
  Scheduled(double lr, const Curve& curve, const kd::ScheduleOptions& options = {}, int64_t accumulate = 1)
      : w(parameter({0})), optimizer({{"w", w}}, {.lr = lr}), update(optimizer, {.accumulate = accumulate}) {
    engine.attach(kd::Schedule(optimizer, curve, options));
    engine.attach(update);
  }

  Numbers run(const kd::Limits& limits) {
    engine.run(limits);
    return rates;
  }

  at::Tensor w;
  kd::Sgd optimizer;
  kd::Update update;
  Numbers rates;
  kd::Engine engine{[this] {
    rates.push_back(optimizer.lr());
    update(w.sum());
  }};
};

}  // namespace

TEST_CASE("a warm-up reaches the full rate at its last update", "[optim]") {
  Scheduled given(0.1, kd::schedule::Constant(), {.warmup = 4, .warmup_start = 0.1});
  CHECK(all_near(given.run({.iterations = 5}), {0.01, 0.04, 0.07, 0.1, 0.1}));
  CHECK(given.w.item<double>() == Approx(-0.32));
  CHECK(all_near(Scheduled(1, kd::schedule::Linear(), {.warmup = 2}).run({.iterations = 6}),
                 {0.5, 1, 1, 0.75, 0.5, 0.25}));
}

TEST_CASE("a step schedule gives the same rates from any resume point", "[optim]") {
  const kd::schedule::Step curve{.period = 2, .gamma = 0.1};
  const kd::Limits limits{.epochs = 6, .epoch_length = 1};
  const kd::Event event = GENERATE(kd::iteration_completed, kd::epoch_completed);
  const int stop = GENERATE(range(1, 7));
  Scheduled first(1, curve);
  first.engine.on(event.once(stop), [](kd::Engine& e) { e.interrupt(); });
  Scheduled second(1, curve);
  second.rates = first.run(limits);
  second.engine.load(first.engine.save());
  CHECK(all_near(second.run(limits), {1, 1, 0.1, 0.1, 0.01, 0.01}));
}

TEST_CASE("a schedule counts updates, with each epoch's short window", "[optim]") {
  Scheduled scheduled(1, kd::schedule::Linear(), {}, /*accumulate=*/2);
  CHECK(all_near(scheduled.run({.epochs = 2, .epoch_length = 3}), {1, 1, 0.75, 0.5, 0.5, 0.25}));
}

TEST_CASE("a schedule that has not ended stretches to a longer run", "[optim]") {
  Scheduled scheduled(1, kd::schedule::Linear());
  scheduled.engine.on(kd::iteration_completed.once(2), [](kd::Engine& e) { e.interrupt(); });
  scheduled.run({.iterations = 4});
  Scheduled longer(1, kd::schedule::Linear());
  longer.engine.load(scheduled.engine.save());
  CHECK(all_near(longer.run({.iterations = 5}), {0.6, 0.4, 0.2}));
}

TEST_CASE("a schedule that has ended refuses a longer run, and begins again at a restart", "[optim]") {
  Scheduled scheduled(1, kd::schedule::Linear{.end_factor = 0.5});
  scheduled.run({.iterations = 2});
  CHECK_THROWS_WITH(scheduled.run({.iterations = 4}), has("the schedule has ended after 2 updates"));
  CHECK(all_near(scheduled.rates, {1, 0.75}));
  scheduled.rates.clear();
  scheduled.engine.restart({.iterations = 5});
  CHECK(all_near(scheduled.run({}), {1, 0.9, 0.8, 0.7, 0.6}));
}

TEST_CASE("a schedule that needs a length and has none says so before the first step", "[optim]") {
  Scheduled scheduled(1, kd::schedule::Cosine());
  CHECK_THROWS_WITH(scheduled.engine.run(unsized({{1}}), {.epochs = 2}), has("give it a length"));
  CHECK(scheduled.rates.empty());
}

TEST_CASE("a plateau schedule acts once per published value, and NaN is no improvement", "[optim]") {
  Scheduled scheduled(1, kd::schedule::Plateau{.factor = 0.5, .patience = 1, .min_lr = 0.3});
  const Numbers scores{2, 3, NAN, 1, 1, 1, 1};
  scheduled.engine.on(kd::epoch_completed.every(2),
                      [&](kd::Engine& e) { e.publish("val/loss", scores.at(e.epoch() / 2 - 1)); },
                      {kd::Stage::evaluation});
  CHECK(all_near(scheduled.run({.epochs = 14, .epoch_length = 1}),
                 {1, 1, 1, 1, 1, 1, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.3, 0.3}));
}

TEST_CASE("a schedule works without an engine, and with a curve of the user's", "[optim]") {
  kd::Sgd optimizer({{"a", parameter({0})}, {"b", parameter({0})}}, {.lr = 1, .groups = {{.match = "b", .lr = 6}}});
  kd::Schedule schedule(
      optimizer, [](const kd::schedule::Point& at) { return at.base_lr / static_cast<double>(at.position + 1); });
  schedule.step();
  CHECK(optimizer.lr(0) == 0.5);
  CHECK(optimizer.lr(1) == 3);
}

}  // namespace test

#include <ATen/Context.h>
#include <ATen/ops/dropout.h>

#include "support/common.hpp"

namespace test {
namespace {

// Dropout, shuffling, augmentation, Adam, a schedule, clipping and accumulation, over 3 epochs of 4 batches.
struct Training {
  explicit Training(uint64_t global_seed) {
    at::manual_seed(global_seed);
    engine.attach(kd::Schedule(optimizer, kd::schedule::Cosine(), {.warmup = 2}));
    engine.add_metric("loss", kd::Average("loss"));
    engine.add_metric("smooth", kd::RunningAverage("loss"));
    engine.on(kd::epoch_completed, [this] { log.push_back(engine.metric("loss")); });
    engine.on(kd::iteration_completed.every(5), [this] { log.push_back(engine.metric("smooth")); });
  }

  static void jitter(kd::Batch& batch, const kd::Randomness& random) {
    batch.set({"input", batch["input"].add(random.uniform(3))});
  }
  void run() { engine.run(loader, {.epochs = 3}); }

  at::Tensor weight = at::randn({3, 1}, seeded(1)).requires_grad_();
  kd::Model model{[this](const kd::Batch& batch) { return at::dropout(batch["input"], 0.3, true).mm(weight); },
                  {{"weight", weight}}};
  kd::Adam optimizer{model.parameters(), {.lr = 0.1}};
  kd::Loader loader{kd::synthetic({.rows = 14}), {.batch_size = 4, .shuffle = true, .transform = jitter}};
  kd::Engine engine{kd::supervised_step(model, optimizer, kd::loss::mse, {.accumulate = 3, .clip_norm = 1})};
  Numbers log;
};

kd::StateDict saved_at(kd::Engine& engine, const kd::Trigger& when, const std::function<void()>& run) {
  kd::StateDict state;
  engine.on(when, [&] { state = engine.save(), engine.interrupt(); }, {kd::Stage::checkpoint});
  run();
  return state;
}

}  // namespace

TEST_CASE("a new engine goes on from saved state", "[engine]") {
  const Ints data{0, 1, 2};
  Recorder first;
  const auto state =
      saved_at(first.engine, kd::iteration_completed.once(4), [&] { first.engine.run(data, {.epochs = 3}); });
  Recorder second;
  const CapturedWarnings warnings;
  SECTION("loaded before the run") {
    second.engine.load(state);
    second.engine.run(data);
  }
  SECTION("loaded when it starts") {
    second.engine.on(kd::started, [&] { second.engine.load(state); });
    second.engine.run(data, {.epochs = 3});
  }
  CHECK(second.seen == Ints{1, 2, 0, 1, 2});
  CHECK(warnings.text.empty());
}

TEST_CASE("an endless source resumes by skipping, says so, and stops at the same total", "[engine]") {
  const auto endless = [] { return [next = 0]() mutable { return next++; }; };
  Recorder first;
  const auto state =
      saved_at(first.engine, kd::iteration_completed.once(2), [&] { first.engine.run(endless(), {.iterations = 5}); });
  Recorder second;
  const CapturedWarnings warnings;
  second.engine.load(state);
  second.engine.run(endless(), {.iterations = 5});
  CHECK(second.seen == Ints{2, 3, 4});
  CHECK_THAT(warnings.text, has("inexact"));
}

TEST_CASE("state saved after the last batch still gets its epoch_completed, with the last output", "[engine]") {
  Recorder first;
  const auto state =
      saved_at(first.engine, kd::iteration_completed.once(2), [&] { first.engine.run(Ints{5, 6}, {.epochs = 1}); });
  Recorder second;
  Strings events;
  record_events(second.engine, events);
  second.engine.load(state);
  second.engine.run(Ints{5, 6});
  CHECK(events == Strings{"started", "epoch_completed", "completed"});
  CHECK(second.engine.output().number() == 6);
}

TEST_CASE("a decision to stop is part of the state", "[engine]") {
  Recorder first;
  first.engine.on(kd::epoch_completed, [](kd::Engine& e) { e.terminate(); });
  const auto state = saved_at(first.engine, kd::epoch_completed, [&] { first.engine.run(Ints{1}, {.epochs = 9}); });
  Recorder second;
  second.engine.load(state);
  CHECK(second.engine.run(Ints{1}).status == kd::Status::terminated);
  CHECK(second.seen.empty());
}

TEST_CASE("stopped at any event and resumed, a run ends with the same weights and logs", "[engine]") {
  Training unbroken(0);
  unbroken.run();
  REQUIRE(unbroken.log.size() == 5);

  for (const auto& [event, firings] : {std::pair{kd::epoch_started, 3},
                                       {kd::batch_started, 12},
                                       {kd::batch_completed, 12},
                                       {kd::iteration_started, 12},
                                       {kd::iteration_completed, 12},
                                       {kd::epoch_completed, 3}}) {
    for (int firing = 1; firing <= firings; ++firing) {
      CAPTURE(event.name(), firing);
      Training first(0);
      const auto state = saved_at(first.engine, event.once(firing), [&] { first.run(); });
      const Numbers log_so_far = first.log;
      first.run();
      CHECK(first.weight.equal(unbroken.weight));
      CHECK(first.log == unbroken.log);

      Training second(99);
      second.log = log_so_far;
      second.engine.load(state);
      second.run();
      CHECK(second.weight.equal(unbroken.weight));
      CHECK(second.log == unbroken.log);
    }
  }
}

TEST_CASE("a load that fails changes nothing", "[engine]") {
  kd::Engine source([] {});
  source.track("first", floats({1}));
  source.track("second", floats({2, 3}));
  source.run({.iterations = 4});

  kd::Engine target([] {});
  const at::Tensor first = floats({7});
  target.track("first", first);
  SECTION("another shape") {
    target.track("second", floats({8}));
    CHECK_THROWS_WITH(target.load(source.save()), has("\"second\"") && has("[1]") && has("[2]"));
  }
  SECTION("an object that was not saved") {
    target.track("third", floats({8}));
    CHECK_THROWS_WITH(target.load(source.save()), has("no state for \"third\""));
  }
  CHECK(numbers_in(first) == Numbers{7});
  CHECK(target.iteration() == 0);
  CHECK_THROWS_WITH(target.track("first", floats({0})), has("already tracked"));
}

TEST_CASE("state saved at the end of a terminated run stays terminated", "[engine]") {
  const bool for_now = GENERATE(false, true);
  kd::Engine first([&](kd::Engine& e) { for_now ? e.terminate_for_now() : e.terminate(); });
  kd::StateDict saved;
  first.on(kd::completed, [&] { saved = first.save(); });
  first.run({.iterations = 3});
  kd::Engine second([] {});
  second.load(saved);
  CHECK(second.run({.iterations = 3}).iteration == (for_now ? 3 : 1));
}

TEST_CASE("what a handler tracks is saved beside it, and goes when it does", "[engine]") {
  struct Keeper {
    void attach(kd::Engine& engine) {
      engine.track_by_default("first", first);
      engine.track_by_default("second", second);
    }
    [[nodiscard]] kd::StateDict save() const { return first.save(); }
    void load(const kd::StateDict& state) { first.load(state); }
    kd::Stamp first;
    kd::Stamp second;
  };
  kd::Engine engine([] {});
  const auto saved_objects = [&] { return engine.save().child("objects").values().size(); };
  const kd::Handle handle = engine.attach(Keeper());
  CHECK(saved_objects() == 12);  // Three counters and a mark, for each of the three.
  handle.remove();
  CHECK(saved_objects() == 0);
}

TEST_CASE("an engine that tracks an optimizer neither starts afresh nor loses its state in silence", "[engine]") {
  const kd::NamedTensors weights{{"w", parameter({1})}};
  kd::Adam adam(weights);
  kd::Engine engine([] {});
  engine.track("mine", adam);
  engine.run(Ints{0});
  CHECK_THROWS_WITH(engine.run(Ints{0}), has("has finished"));
  kd::Engine other([] {});
  other.attach(kd::Update(adam));
  CHECK_THROWS_WITH(other.load(engine.save()), has("no state for \"optimizer\""));
  CHECK_THROWS_WITH(adam.load(kd::Sgd(weights).save()), has("another optimizer"));
}

}  // namespace test

#include <thread>

#include "support/common.hpp"

namespace test {
namespace {

Ints iterations_where(const kd::Trigger& trigger) {
  kd::Engine engine([] {});
  Ints iterations;
  engine.on(trigger, [&](kd::Engine& e) { iterations.push_back(e.iteration()); });
  engine.run({.epochs = 3, .epoch_length = 4});
  return iterations;
}

struct Counter : kd::Borrowable {
  void attach(kd::Engine& engine) {
    engine.on(kd::iteration_completed, [this] { ++count; });
  }
  [[nodiscard]] kd::StateDict save() const {
    kd::StateDict state;
    state.set("count", count);
    return state;
  }
  void load(const kd::StateDict& state) { count = state.integer("count"); }

  int64_t count = 0;
};

}  // namespace

TEST_CASE("filters count firings, combine by and, and never shift each other", "[engine]") {
  const auto event = kd::iteration_completed;
  CHECK(iterations_where(event.every(3)) == Ints{3, 6, 9, 12});
  CHECK(iterations_where(event.every(3).before(10)) == Ints{3, 6, 9});
  CHECK(iterations_where(event.after(2).before(5)) == Ints{3, 4});
  CHECK(iterations_where(event.after(4).every(3)) == Ints{6, 9, 12});
  CHECK(iterations_where(event.every(2).every(3)) == Ints{6, 12});
  CHECK(iterations_where(event.once(5)) == Ints{5});
  CHECK(iterations_where(event.when([](kd::Engine& e) { return e.epoch() == 2; }).every(2)) == Ints{6, 8});
  CHECK(iterations_where(kd::epoch_completed.every(2)) == Ints{8});
  CHECK_THROWS_WITH(event.every(0), has("at least 1"));
}

TEST_CASE("events join, and a firing that matches twice runs the handler once", "[engine]") {
  CHECK(iterations_where(kd::iteration_completed.every(4) | kd::iteration_completed.every(6)) == Ints{4, 6, 8, 12});
  CHECK(iterations_where(kd::started | kd::iteration_completed.once(2) | kd::completed) == Ints{0, 2, 12});
}

TEST_CASE("a wall-clock filter waits for its period", "[engine]") {
  CHECK(iterations_where(kd::iteration_completed.every(std::chrono::hours(1))).empty());
  CHECK(iterations_where(kd::iteration_completed.every(std::chrono::seconds(0)).every(5)) == Ints{5, 10});

  kd::Engine sleeper([] { std::this_thread::sleep_for(std::chrono::milliseconds(3)); });
  Ints iterations;
  sleeper.on(kd::iteration_completed.every(std::chrono::milliseconds(2)).after(1),
             [&] { iterations.push_back(sleeper.iteration()); });
  sleeper.run({.iterations = 3});
  CHECK(iterations == Ints{2, 3});
}

TEST_CASE("a custom event has its own count, and a step can fire it", "[engine]") {
  const kd::Event halfway("halfway");
  kd::Engine engine([&](kd::Engine& e) {
    e.fire(halfway);
    e.fire(kd::Event("halfway"));
  });
  Ints iterations;
  engine.on(halfway.every(3), [&] { iterations.push_back(engine.iteration()); });
  engine.run({.iterations = 5});
  CHECK(iterations == Ints{2, 3, 5});
}

TEST_CASE("handlers run by stage, and within one in the order added", "[engine]") {
  kd::Engine engine([] {});
  std::string order;
  const auto add = [&](char letter, kd::Stage stage) {
    engine.on(kd::completed, [&order, letter] { order += letter; }, {stage});
  };
  add('e', kd::Stage::checkpoint);
  add('d', kd::Stage::logging);
  add('b', kd::Stage::ordinary);
  add('a', kd::Stage::evaluation);
  add('c', kd::Stage::ordinary);
  engine.run({.iterations = 1});
  CHECK(order == "abcde");
}

TEST_CASE("removal is immediate and idempotent, and an addition waits for the next firing", "[engine]") {
  kd::Engine engine([] {});
  std::string calls;
  kd::Handle first;
  kd::Handle second;
  first = engine.on(kd::iteration_completed, [&] {
    first.remove();
    second.remove();
    second.remove();
    engine.on(kd::iteration_completed, [&] { calls += 'c'; });
    calls += 'a';
  });
  second = engine.on(kd::iteration_completed, [&] { calls += 'b'; });
  engine.run({.iterations = 3});
  CHECK(calls == "acc");
}

TEST_CASE("a scoped handle removes its handler, and a handler may be move-only", "[engine]") {
  kd::Engine engine([] {});
  int calls = 0;
  {
    const kd::ScopedHandle handle =
        engine.on(kd::iteration_completed, [&, step = std::make_unique<int>(1)] { calls += *step; });
    engine.run({.iterations = 2});
  }
  engine.run({.iterations = 5});
  CHECK(calls == 2);
}

TEST_CASE("a handler and its engine may end in either order", "[engine]") {
  std::optional<kd::Attached<Counter>> outliving;
  kd::Handle handle;
  {
    kd::Engine engine([] {});
    outliving = engine.attach(Counter());
    handle = engine.on(kd::completed, [] {});
    {
      Counter short_lived;
      engine.attach(short_lived);
      engine.run({.iterations = 2});
      CHECK(short_lived.count == 2);
    }
    engine.run({.iterations = 3});
    CHECK(engine.attached<Counter>().size() == 1);
    CHECK(engine.save().integer("engine/iteration") == 3);
  }
  CHECK((*outliving)->count == 3);
  outliving->remove();
  handle.remove();
}

TEST_CASE("an attached handler is tracked until it is removed", "[engine]") {
  kd::Engine engine([] {});
  const auto counter = engine.attach(Counter());
  engine.run({.iterations = 2});
  const kd::StateDict state = engine.save();
  engine.run({.iterations = 5});
  engine.load(state);
  CHECK(counter->count == 2);

  counter.remove();
  counter->count = 7;
  engine.load(state);
  engine.run({.iterations = 5});
  CHECK(counter->count == 7);
}

}  // namespace test

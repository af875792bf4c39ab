#include <future>
#include <ranges>

#include "support/common.hpp"

namespace test {
namespace {

Strings last(const Strings& events, int count) { return {events.end() - count, events.end()}; }

auto throws_at(int64_t iteration, Ints& steps) {
  return [iteration, &steps](kd::Engine& e) {
    steps.push_back(e.iteration());
    if (e.iteration() == iteration) throw std::out_of_range("the step failed");
  };
}

}  // namespace

TEST_CASE("terminate lets the event finish, then fires terminated and completed", "[engine]") {
  Recorder recorder;
  Strings events;
  recorder.engine.on(kd::iteration_completed.once(2), [](kd::Engine& e) { e.terminate(); });
  record_events(recorder.engine, events);
  CHECK(recorder.engine.run(Ints{0, 1, 2}, {.epochs = 2}).status == kd::Status::terminated);
  CHECK(recorder.seen == Ints{0, 1});
  CHECK(last(events, 3) == Strings{"iteration_completed", "terminated", "completed"});
}

TEST_CASE("terminate and interrupt may come from another thread", "[engine]") {
  const bool terminates = GENERATE(true, false);
  kd::Engine engine([] {});
  std::promise<void> running;
  engine.on(kd::iteration_completed.once(), [&] { running.set_value(); });
  auto stopper = std::async([&] {
    running.get_future().wait();
    terminates ? engine.terminate() : engine.interrupt();
  });
  CHECK(engine.run({.iterations = int64_t{1} << 60}).status ==
        (terminates ? kd::Status::terminated : kd::Status::interrupted));
  stopper.get();
}

TEST_CASE("terminate_epoch completes the epoch, and the next begins at its start", "[engine]") {
  Recorder recorder;
  const kd::Event event = GENERATE(kd::batch_started, kd::batch_completed, kd::iteration_started);
  int calls = 0;
  Ints ends;
  recorder.engine.on(event.once(2), [&](kd::Engine& e) {
    ++calls;
    e.terminate_epoch();
  });
  recorder.engine.on(kd::epoch_completed, [&](kd::Engine& e) { ends.push_back(e.iteration()); });
  recorder.engine.run(Ints{0, 1, 2}, {.epochs = 2});
  CHECK(calls == 1);
  CHECK(recorder.seen == Ints{0, 0, 1, 2});
  CHECK(ends == Ints{1, 4});
}

TEST_CASE("after an interrupt, the next run continues at that very batch", "[engine]") {
  Recorder recorder;
  kd::Engine& engine = recorder.engine;
  Strings events;
  record_events(engine, events);
  engine.on(kd::iteration_completed.once(2), [](kd::Engine& e) { e.interrupt(); });
  const auto run_twice = [&](auto data) {
    CHECK(engine.run(data, {.epochs = 2}).status == kd::Status::interrupted);
    CHECK(events.back() == "interrupted");
    recorder.seen.clear();
    CHECK(engine.run(data).status == kd::Status::completed);
  };
  SECTION("a range") { run_twice(Ints{0, 1, 2}); }
  SECTION("a function") { run_twice(unsized({{0, 1, 2}})); }
  CHECK(recorder.seen == Ints{2, 0, 1, 2});
  CHECK(std::ranges::count(events, "epoch_completed") == 2);
  CHECK(std::ranges::count(events, "epoch_started") == 2);
  CHECK(std::ranges::count(events, "started") == 1);
}

TEST_CASE("an interrupt loses no element of a range that can be read only once", "[engine]") {
  std::istringstream text("4 5 6 7");
  auto data = std::views::istream<int>(text);
  Recorder recorder;
  recorder.engine.on(kd::iteration_completed, [](kd::Engine& e) { e.interrupt(); });
  while (recorder.engine.run(data, {.epochs = 1}).status == kd::Status::interrupted) {
  }
  CHECK(recorder.seen == Ints{4, 5, 6, 7});
}

TEST_CASE("each exception handler runs once, and the original exception leaves run", "[engine]") {
  Ints steps;
  kd::Engine engine(throws_at(2, steps));
  const CapturedWarnings warnings;
  Strings seen;
  engine.on(kd::exception_raised, [&](kd::Engine& e) {
    seen.push_back(kd::describe(e.state().exception));
    throw std::logic_error("the handler failed too");
  });
  engine.on(kd::exception_raised, [&] { seen.emplace_back("second"); });
  CHECK_THROWS_AS(engine.run({.iterations = 5}), std::out_of_range);
  CHECK(seen == Strings{"the step failed", "second"});
  CHECK(steps == Ints{1, 2});
  CHECK(engine.state().status == kd::Status::failed);
  CHECK_THAT(warnings.text, has("the handler failed too"));
}

TEST_CASE("a handler may ask to carry on, and once it is removed errors propagate again", "[engine]") {
  Ints steps;
  kd::Engine engine(throws_at(2, steps));
  Ints completions;
  engine.on(kd::iteration_completed, [&] { completions.push_back(engine.iteration()); });
  const kd::Handle handle = engine.on(kd::exception_raised, [&] { engine.carry_on(); });
  engine.run({.iterations = 3});
  CHECK(steps == Ints{1, 2, 3});
  CHECK(completions == Ints{1, 3});

  handle.remove();
  engine.restart({.iterations = 3});
  CHECK_THROWS_AS(engine.run({}), std::out_of_range);
}

TEST_CASE("carrying on drops a batch that failed to load", "[engine]") {
  Recorder recorder;
  recorder.engine.on(kd::exception_raised, [](kd::Engine& e) { e.carry_on(); });
  recorder.engine.run(std::views::iota(0, 4) |
                      std::views::transform([](int i) { return i == 1 ? throw std::runtime_error("bad") : i; }));
  CHECK(recorder.seen == Ints{0, 2, 3});
}

}  // namespace test

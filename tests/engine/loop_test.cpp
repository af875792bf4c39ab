#include <ranges>

#include "support/common.hpp"

namespace test {

TEST_CASE("a run fires its events in order, and the caller's own loop fires the same", "[engine]") {
  const Strings iteration{"batch_started", "batch_completed", "iteration_started", "iteration_completed"};
  Strings expected{"started"};
  for (int epoch = 0; epoch < 2; ++epoch) {
    expected.emplace_back("epoch_started");
    for (int batch = 0; batch < 2; ++batch) expected.insert(expected.end(), iteration.begin(), iteration.end());
    expected.emplace_back("epoch_completed");
  }
  expected.emplace_back("completed");

  Recorder recorder;
  kd::Engine& engine = recorder.engine;
  Strings events;
  record_events(engine, events);
  SECTION("over data") { engine.run(Ints{7, 8}, {.epochs = 2}); }
  SECTION("under the caller's loop") {
    engine.start();
    for (const int value : {7, 8}) CHECK(engine.step({{"input", value}}));
    engine.end_epoch();
    engine.end_epoch();
    for (const int value : {7, 8}) CHECK(engine.step({{"input", value}}));
    engine.finish();
    engine.finish();
  }
  SECTION("under the caller's loop, with limits") {
    engine.start({.epochs = 2, .epoch_length = 2});
    for (int value = 7; engine.step({{"input", value}});) value = 15 - value;
  }
  CHECK(events == expected);
  CHECK(recorder.seen == Ints{7, 8, 7, 8});
  CHECK(engine.epoch() == 2);
  CHECK(engine.iteration() == 4);
  CHECK(engine.state().status == kd::Status::completed);
}

TEST_CASE("the caller's loop must start first", "[engine]") {
  kd::Engine engine([] {});
  CHECK_THROWS_WITH(engine.step(), has("call start()"));
}

TEST_CASE("an unsized source may give another length in each pass", "[engine]") {
  const std::vector<Ints> passes{{0, 1}, {0, 1, 2, 3}};
  Recorder trainer;
  Ints ends;
  trainer.engine.on(kd::epoch_completed, [&](kd::Engine& e) { ends.push_back(e.iteration()); });
  trainer.engine.run(unsized(passes), {.epochs = 3});
  CHECK(ends == Ints{2, 6, 10});

  Recorder evaluator;
  auto data = unsized(passes);
  for (const int64_t length : {2, 4, 4}) CHECK(evaluator.engine.run(data).iteration == length);
}

TEST_CASE("epoch_completed still sees the last output of unsized data", "[engine]") {
  Recorder recorder;
  double output = 0;
  recorder.engine.on(kd::epoch_completed, [&](kd::Engine& e) { output = e.output().number(); });
  recorder.engine.run(unsized({{10, 20, 30}}));
  CHECK(output == 30);
}

TEST_CASE("with an epoch length, the stream carries on", "[engine]") {
  Recorder recorder;
  SECTION("sized") { recorder.engine.run(Ints{0, 1, 2}, {.epochs = 4, .epoch_length = 2}); }
  SECTION("unsized") { recorder.engine.run(unsized({{0, 1, 2}}), {.epochs = 4, .epoch_length = 2}); }
  CHECK(recorder.seen == Ints{0, 1, 2, 0, 1, 2, 0, 1});
}

TEST_CASE("a pass with no batch is an error, even for a handler that carries on", "[engine]") {
  Recorder recorder;
  recorder.engine.on(kd::exception_raised, [](kd::Engine& e) { e.carry_on(); });
  SECTION("at once") { CHECK_THROWS_WITH(recorder.engine.run(Ints{}), has("no batch in epoch 1")); }
  SECTION("later") {
    CHECK_THROWS_WITH(recorder.engine.run(unsized({{1}, {}}), {.epochs = 3}), has("no batch in epoch 2"));
  }
  SECTION("in a stream") {
    CHECK_THROWS_WITH(recorder.engine.run(unsized({{1}, {}}), {.epoch_length = 5}), has("no batch"));
  }
}

TEST_CASE("a limit reached mid-epoch still completes the epoch", "[engine]") {
  Recorder recorder;
  Ints ends;
  recorder.engine.on(kd::epoch_completed, [&](kd::Engine& e) { ends.push_back(e.iteration()); });
  recorder.engine.on(kd::iteration_started, [](kd::Engine& e) { CHECK(e.planned_iterations() == 4); });
  recorder.engine.run(Ints{0, 1, 2}, {.epochs = 5, .iterations = 4});
  CHECK(ends == Ints{3, 4});
}

TEST_CASE("limits are totals, and a finished trainer does not train again by itself", "[engine]") {
  Recorder recorder;
  kd::Engine& engine = recorder.engine;
  const Ints data{0, 1};
  engine.run(data, {.epochs = 2});
  CHECK_THROWS_WITH(engine.run(data, {.epochs = 2}), has("has finished") && has("restart()"));
  CHECK_THROWS_WITH(engine.run(data), has("has finished"));
  CHECK(engine.run(data, {.epochs = 3}).iteration == 6);

  engine.restart({.epochs = 1});
  engine.run(data);
  CHECK(engine.state().stamp() == kd::Stamp{.epoch = 1, .iteration = 2, .global_step = 8});
  CHECK(recorder.seen.size() == 8);
}

TEST_CASE("an evaluator starts afresh at each run, also with limits", "[engine]") {
  kd::Engine evaluator([](const kd::Batch& batch) { return batch.number(); }, {.role = kd::Role::evaluator});
  evaluator.add_metric("mean", kd::Average());
  evaluator.run(Ints{1, 3, 100}, {.iterations = 2});
  CHECK(evaluator.metric("mean").number() == 2);
  evaluator.run(Ints{5, 7, 100}, {.iterations = 2});
  CHECK(evaluator.metric("mean").number() == 6);
}

TEST_CASE("limits that make no sense are refused", "[engine]") {
  kd::Engine engine([] {});
  CHECK_THROWS_WITH(engine.run({.epochs = 2}), has("iterations or epoch_length"));
  CHECK_THROWS_WITH(engine.run(Ints{1}, {.epochs = 0}), has("epochs must be at least 1"));
}

TEST_CASE("engines nest, but none runs inside itself", "[engine]") {
  Recorder inner;
  kd::Engine outer([&](const kd::Batch& batch) { inner.engine.run(Numbers{batch.number(), -batch.number()}); });
  outer.run(Ints{1, 2});
  CHECK(inner.seen == Ints{1, -1, 2, -2});

  outer.on(kd::iteration_completed, [](kd::Engine& e) { e.run(Ints{1}); });
  CHECK_THROWS_WITH(outer.run(Ints{1}), has("already running"));
}

TEST_CASE("the engine keeps no autograd graph", "[engine]") {
  const at::Tensor weight = parameter({2});
  kd::Engine engine([](const kd::Batch& batch) -> kd::Output { return {{"loss", batch["input"].sum()}}; });
  engine.run(std::vector{weight.mul(3)});
  CHECK(numbers_in(engine.output()["loss"]) == Numbers{6});
  CHECK_FALSE(engine.output()["loss"].requires_grad());
  CHECK_FALSE(engine.batch()["input"].requires_grad());
}

TEST_CASE("elements of a range become batches", "[engine]") {
  const kd::Batch pair = kd::detail::to_batch(std::pair(floats({1, 2, 3}), labels({0, 1, 0})));
  CHECK(pair.names() == Strings{"input", "target"});
  CHECK(pair.size() == 3);
  CHECK_THROWS_WITH(pair["label"], has("no \"label\"") && has("input, target"));
  CHECK_THROWS_WITH(pair.number(), has("is a tensor"));

  const kd::Batch words = kd::detail::to_batch(Strings{"a", "b"});
  CHECK(std::any_cast<Strings>(words.payload) == Strings{"a", "b"});
  CHECK(words.size() == 2);

  Recorder recorder;
  recorder.engine.run(std::views::iota(0) | std::views::filter([](int i) { return i % 2 == 1; }), {.iterations = 3});
  CHECK(recorder.seen == Ints{1, 3, 5});
}

TEST_CASE("a metric's window is the epoch unless it is the run", "[engine]") {
  kd::Engine engine([](kd::Engine& e) { return e.iteration(); });
  engine.add_metric("epoch", kd::Average());
  engine.add_metric("run", kd::Average("other"), {.window = kd::Window::run, .inputs = {"value"}});
  engine.run({.epochs = 2, .epoch_length = 2});
  CHECK(engine.metric("epoch").number() == 3.5);
  CHECK(engine.metric("run").number() == 2.5);
  CHECK_THROWS_WITH(engine.metric("epcoh"), has("did you mean \"epoch\"?"));
  CHECK_THROWS_WITH(engine.add_metric("run", kd::Average()), has("already has a metric"));
}

}  // namespace test

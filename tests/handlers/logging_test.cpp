#include <future>

#include <kindling/engine/base/detail/worker.hpp>

#include "support/sinks.hpp"

namespace test {

TEST_CASE("a logger added before its metric logs fresh values", "[handlers]") {
  Recorder recorder;
  const auto sink = std::make_shared<MemorySink>();
  recorder.engine.attach(kd::Logger(sink, {.when = kd::iteration_completed, .outputs = {"value"}}));
  recorder.engine.add_metric("mean", kd::Average());
  recorder.engine.run(Ints{1, 3});
  CHECK(sink->column("train/mean") == Numbers{1, 2});
  CHECK(sink->column("output/value") == Numbers{1, 3});
  CHECK(sink->rows.back().event == "iteration");
  CHECK(sink->rows.back().stamp == kd::Stamp{1, 2, 2});
}

TEST_CASE("a published value is logged at its own iteration, and not again", "[handlers]") {
  kd::Engine engine([] {});
  const auto sink = std::make_shared<MemorySink>();
  engine.attach(kd::Logger(sink));
  engine.on(kd::iteration_completed.once(2), [](kd::Engine& e) { e.publish("val/loss", 7); });
  engine.run({.epochs = 2, .epoch_length = 3});
  REQUIRE(sink->rows.size() == 3);
  CHECK(sink->rows[0].stamp.iteration == 2);
  CHECK(sink->column("val/loss") == Numbers{7});
}

TEST_CASE("JSON Lines keep text as text, and hold no NaN", "[handlers]") {
  const TemporaryFolder folder;
  kd::Engine engine([]() -> kd::Output { return {{"a\"\n", NAN}, {"pair", floats({1, 2})}}; });
  engine.attach(kd::JsonLinesLogger(folder / "new/log", {.outputs = {"a\"\n", "pair"}}));
  CHECK(folder.list().empty());
  engine.run({.iterations = 3});
  CHECK(read_file(folder / "new/log") ==
        R"({"event":"epoch","epoch":1,"iteration":3,"global_step":3,"output/a\"\n":null,"output/pair":[1.0,2.0]})"
        "\n");
}

TEST_CASE("a sink's failure reaches run", "[handlers]") {
  kd::Engine engine([] {});
  engine.attach(kd::JsonLinesLogger("/dev/full"));
  CHECK_THROWS_WITH(engine.run({.iterations = 1}), has("/dev/full") && has("No space left"));
}

TEST_CASE("a full queue makes its producer wait, and loses nothing", "[handlers]") {
  Ints done;
  std::atomic<int64_t> pushed = 0;
  std::atomic<int64_t> most_waiting = 0;
  kd::detail::Worker worker(3);
  for (int64_t i = 0; i < 500; ++i, ++pushed) {
    worker.push([&, i] {
      most_waiting = std::max(most_waiting.load(), pushed - i);
      done.push_back(i);
    });
  }
  worker.wait();
  CHECK(done.size() == 500);
  CHECK(std::ranges::is_sorted(done));
  CHECK(most_waiting <= 3);
}

TEST_CASE("progress is plain lines on a stream, and a bar on request", "[handlers]") {
  const bool bar = GENERATE(false, true);
  std::ostringstream text;
  Recorder recorder;
  recorder.engine.add_metric("loss", kd::Average());
  recorder.engine.attach(kd::Progress(
      {.stream = &text, .bar = bar ? std::optional(true) : std::nullopt, .period = std::chrono::seconds(0)}));
  recorder.engine.on(kd::epoch_completed, [](kd::Engine& e) { e.publish("val/loss", 0.25); });
  recorder.engine.run(Ints{1, 2}, {.epochs = 2});
  CHECK_THAT(text.str(), has(bar ? "\repoch 1/2 [========        ]  1/2" : "epoch 1/2  1/2") && has("it/s") &&
                             has("s left") && has("epoch 2/2  loss 1.5  val/loss 0.25"));
  CHECK((text.str().find_first_of("\r\x1b") != std::string::npos) == bar);
}

TEST_CASE("durations are short and readable", "[handlers]") {
  CHECK(kd::detail::format_duration(0.416) == "0.42s");
  CHECK(kd::detail::format_duration(59.6) == "1m00s");
  CHECK(kd::detail::format_duration(7500) == "2h05m");
}

TEST_CASE("a row reaches its file while the run goes on", "[handlers]") {
  const TemporaryFolder folder;
  kd::Engine engine([] { return kd::Output{{"loss", 1.5}}; });
  const kd::LoggerOptions each_step{.when = kd::iteration_completed, .outputs = {"loss"}};
  engine.attach(kd::CsvLogger(folder / "a.csv", each_step));
  engine.attach(kd::JsonLinesLogger(folder / "a.jsonl", each_step));
  engine.on(kd::epoch_completed, [&] {
    for (const char* name : {"a.csv", "a.jsonl"}) {
      const auto has_row = [&] { return std::filesystem::exists(folder / name) && !read_file(folder / name).empty(); };
      for (int tries = 0; tries < 6000 && !has_row(); ++tries)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      CHECK_THAT(read_file(folder / name), has("1.5"));
    }
  });
  engine.run(kd::Limits{.epochs = 1, .epoch_length = 1});
}

}  // namespace test

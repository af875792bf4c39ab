#include <cmath>

#include "support/sinks.hpp"

namespace test {

TEST_CASE("a logger sees the rate, the weights and the gradient that the optimizer took", "[handlers]") {
  const at::Tensor first = parameter({0});
  const at::Tensor second = parameter({0});
  kd::Sgd optimizer(kd::NamedTensors{{"a", first}, {"b", second}}, {.lr = 2});
  kd::Update update(optimizer, {.accumulate = 4});
  kd::Engine engine([&] { update(first.mul(3).add(second, 4).sum()); });
  engine.attach(update);
  const auto sink = std::make_shared<MemorySink>();
  engine.attach(kd::Logger(sink, {.when = kd::iteration_completed,
                                  .learning_rates = true,
                                  .weights = kd::LogDetail::total,
                                  .gradients = kd::LogDetail::histograms,
                                  .values = [&](kd::Engine&) { return kd::Output{{"own", 7}, {"a", first.sum()}}; }}));
  engine.run({.iterations = 4});
  CHECK(sink->column("lr") == Numbers{2, 2, 2, 2});
  CHECK(sink->column("weight_norm") == Numbers{0, 0, 0, 10});
  CHECK(sink->column("gradient_norm") == Numbers{5});
  CHECK(sink->column("gradient_norm/b") == Numbers{4});
  CHECK(sink->column("own") == Numbers{7, 7, 7, 7});
  CHECK(sink->column("a").back() == -6);
  CHECK(kd::detail::names_of(sink->rows.back().histograms) == Strings{"gradients/a", "gradients/b"});
}

TEST_CASE("one logger takes several rules, histograms, images and text", "[handlers]") {
  const auto sink = std::make_shared<MemorySink>();
  kd::Logger logger(sink, {.when = kd::iteration_completed.once(1), .outputs = {"value"}});
  logger.also({.when = kd::completed, .outputs = {"value"}});
  kd::Engine engine([](kd::Engine& e) { return e.iteration(); });
  engine.attach(logger);
  engine.on(kd::iteration_completed.once(2), [&] {
    logger.log_histogram("h", floats({0, 1.5, 1.5, 64, std::nan("")}));
    logger.log_image("i", floats({-1, 0.2, 1, 0, 0, 0}).view({3, 1, 2}));
    logger.log_text("t", "words");
    CHECK_THROWS_WITH(logger.log_image("wide", at::zeros({5, 2, 2})), has("\"wide\"") && has("[5, 2, 2]"));
  });
  engine.run({.iterations = 3});

  CHECK(sink->column("output/value") == Numbers{1, 3});
  const kd::Histogram& histogram = sink->rows.at(1).histograms.at(0);
  CHECK(Numbers{histogram.min, histogram.max, histogram.sum, histogram.sum_of_squares} == Numbers{0, 64, 67, 4100.5});
  CHECK(Numbers{histogram.counts[0], histogram.counts[1], histogram.counts[2], histogram.counts[63]} ==
        Numbers{1, 2, 0, 1});
  CHECK(numbers_in(sink->rows.at(2).images.at(0).tensor) == Numbers{0, 255, 0, 51, 0, 0});
  CHECK(sink->rows.at(3).texts.at(0).text == "words");
  CHECK(sink->rows.at(3).stamp.iteration == 2);
}

TEST_CASE("a CSV log gains columns as values turn up, and names stay text", "[handlers]") {
  const TemporaryFolder folder;
  const auto run = [&] {
    kd::Engine engine([](kd::Engine& e) { return 0.5 * static_cast<double>(e.iteration()); });
    engine.on(kd::epoch_completed, [](kd::Engine& e) {
      e.publish("=1+1,\"x\"", -2);
      e.publish("pair", kd::Value(floats({3, 4})));
    });
    engine.attach(kd::CsvLogger(folder / "log.csv",
                                {.when = kd::iteration_completed.once(1) | kd::epoch_completed, .outputs = {"value"}}));
    engine.run({.iterations = 2});
  };
  const std::string header = "event,epoch,iteration,global_step,output/value,\"'=1+1,\"\"x\"\"\",pair/0,pair/1\n";
  const std::string rows = "iteration,1,1,1,0.5,,,\nepoch,1,2,2,1,-2,3,4\n";
  run();
  CHECK(read_file(folder / "log.csv") == header + rows);
  run();
  CHECK(read_file(folder / "log.csv") == header + rows + rows);

  folder.write("log.csv", "name,price\nbread,3\n");
  CHECK_THROWS_WITH(run(), has("not a CsvLogger's file"));
  CHECK(read_file(folder / "log.csv") == "name,price\nbread,3\n");
}

TEST_CASE("the table lines its values up under their names", "[handlers]") {
  std::ostringstream text;
  kd::Engine engine([](kd::Engine& e) { return 0.5 * static_cast<double>(e.iteration()); });
  engine.attach(kd::TableLogger(text, {.outputs = {"value"}}));
  engine.run({.epochs = 2, .epoch_length = 3});
  CHECK(text.str() ==
        "epoch  iteration  output/value\n"
        "    1          3           1.5\n"
        "    2          6             3\n");
}

TEST_CASE("a published value brings no more than itself into a row that is not due", "[handlers]") {
  const auto sink = std::make_shared<MemorySink>();
  kd::Engine engine([] { return 7; });
  engine.on(kd::epoch_completed, [](kd::Engine& e) { e.publish("score", static_cast<double>(e.epoch())); });
  engine.attach(kd::Logger(sink, {.when = kd::epoch_completed.every(2), .outputs = {"value"}}));
  engine.run({.epochs = 3, .epoch_length = 1});
  CHECK(sink->column("score") == Numbers{1, 2, 3});
  CHECK(sink->column("output/value") == Numbers{7});
}

TEST_CASE("a value cannot take the name of a row's stamp", "[handlers]") {
  kd::Engine engine([](kd::Engine& e) { e.publish("epoch", 9); });
  engine.attach(kd::Logger(std::make_shared<MemorySink>()));
  CHECK_THROWS_WITH(engine.run({.iterations = 1}), has("its own \"epoch\""));
}

TEST_CASE("a resume cuts no file but the one that was saved", "[handlers]") {
  const TemporaryFolder folder;
  const CapturedWarnings warnings;
  const auto resume = [&](auto logger) {
    kd::Engine engine([] {});
    engine.attach(std::move(logger));
    engine.attach(kd::Checkpoint(folder / "checkpoints", {.resume = true}));
    engine.run({.iterations = 1});
  };
  const std::string text = "name,price\n" + std::string(500, 'x') + '\n';
  const auto other = folder.write("other", text);
  CHECK_THROWS_WITH(resume(kd::CsvLogger(other)), has("not a CsvLogger's file"));
  std::filesystem::remove_all(folder / "checkpoints");
  resume(kd::JsonLinesLogger(folder / "log"));
  resume(kd::JsonLinesLogger(other));
  CHECK(read_file(other) == text);
}

}  // namespace test

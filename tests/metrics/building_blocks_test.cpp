#include <cmath>

#include "support/sinks.hpp"

namespace test {

TEST_CASE("an ignored class is left out of a macro average", "[metrics]") {
  kd::RecallScore recall(kd::Averaging::macro, {.ignore_index = 0, .classes = 3});
  recall.update(labels({1, 1, 0, 2, 2}), labels({0, 1, 1, 2, 2}));
  CHECK(recall.compute().number() == 0.75);
}

TEST_CASE("a classification report prints as a table", "[metrics]") {
  kd::ClassificationReport report({.classes = 2});
  report.update(labels({0, 1, 1, 1}), labels({0, 0, 1, 1}));
  CHECK(kd::ClassificationReport::table(report.compute(), {"cat", "dog"}) ==
        "          precision     recall         f1    targets\n"
        "     cat     1.0000     0.5000     0.6667          2\n"
        "     dog     0.6667     1.0000     0.8000          2\n"
        "   macro     0.8333     0.7500     0.7333          4\n"
        "weighted     0.8333     0.7500     0.7333          4\n");
}

TEST_CASE("arithmetic on metrics reads each one's own inputs, and leaves a shared one alone", "[metrics]") {
  const auto sum = std::make_shared<kd::Sum>("a");
  kd::DerivedMetric formula = (sum + 2 * kd::Maximum("b")) / kd::Average("a") - 1;
  formula.update({{"a", floats({1, 3})}, {"b", floats({5, 4})}});
  CHECK(formula.compute().number() == 6);
  CHECK(sum->empty());
  CHECK((1 - kd::Accuracy()).goal() == kd::Goal::minimize);
  CHECK((kd::Accuracy() * 100).goal() == kd::Goal::maximize);
  CHECK((-1 * kd::MeanAbsoluteError()).goal() == kd::Goal::maximize);
}

TEST_CASE("a group works by itself and on an engine, where inputs can be picked and transformed", "[metrics]") {
  const auto group = [] { return kd::MetricGroup{{"low", kd::Minimum()}, {"high", kd::Maximum()}}; };
  const kd::MetricGroup alone = group();
  alone.update(floats({3, -1, 2}));
  CHECK(alone.compute().at("low").number() == -1);
  alone.reset();
  CHECK_THROWS_AS(alone.compute(), kd::EmptyMetric);

  kd::Engine engine([](const kd::Batch& batch) { return batch.number(); });
  engine.attach(group());
  engine.add_metric("squares", kd::Sum(),
                    {.inputs = {"input"}, .transform = [](auto& inputs) { inputs[0] = inputs[0].square(); }});
  engine.run(Ints{1, 2, 3});
  CHECK(engine.metric("high").number() == 3);
  CHECK(engine.metric("squares").number() == 14);
}

TEST_CASE("windows since the last read follow each other without gap or overlap, from any resume point", "[metrics]") {
  struct Summing {
    Summing() {
      engine.add_metric("read", kd::Sum(), {.window = kd::Window::since_read});
      engine.add_metric("run", kd::Sum(), {.window = kd::Window::run});
      engine.add_metric("epoch", kd::Sum());
      engine.attach(kd::Logger(sink, {.when = kd::iteration_completed.every(2)}));
      engine.on(kd::iteration_completed, [this] { static_cast<void>(engine.local_metric("read")); });
    }

    std::shared_ptr<MemorySink> sink = std::make_shared<MemorySink>();
    kd::Engine engine{[](kd::Engine& e) { return e.iteration(); }};
  };
  Summing first;
  const int64_t stop = GENERATE(1, 2, 3, 4);
  first.engine.on(kd::iteration_completed.once(stop), [](kd::Engine& e) { e.interrupt(); });
  first.engine.run({.epochs = 2, .epoch_length = 3});
  Summing second;
  second.sink->rows = first.sink->rows;
  second.engine.load(first.engine.save());
  second.engine.run({.epochs = 2});
  CHECK(second.sink->column("train/read") == Numbers{3, 7, 11});
  CHECK(second.sink->column("train/run") == Numbers{3, 10, 21});
  CHECK(second.sink->column("train/epoch") == Numbers{3, 4, 15});
  CHECK(second.engine.metric("read").number() == 11);
}

TEST_CASE("throughput counts the samples since the first update", "[metrics]") {
  kd::Throughput metric;
  metric.update(kd::Output(at::zeros({5})));
  CHECK(std::isnan(metric.compute().number()));
  metric.update(kd::Output(at::zeros({7})));
  const kd::StateDict state = metric.save();
  CHECK(metric.compute().number() == 7 / state.tensor("seconds").item<double>());
}

}  // namespace test

#include <kindling/handlers/report.hpp>

#include <kindling/handlers/detail/report_history.hpp>
#include <kindling/handlers/detail/report_markup.hpp>

#include "support/common.hpp"

namespace test {
namespace {

// A run of two steps to an epoch, whose validation loss follows a list.
struct ReportedRun {
  explicit ReportedRun(const Numbers& losses, const kd::ReportOptions& options = {},
                       const kd::LoggerOptions& logging = {})
      : epochs(std::ssize(losses)), report(folder / "run/report.html", options, logging) {
    engine.add_metric("loss", kd::Average());
    engine.on(kd::epoch_completed, [losses](kd::Engine& e) { e.publish("val/loss", losses.at(e.epoch() - 1)); });
    engine.attach(report);
  }

  std::string run() {
    engine.run({.epochs = epochs, .epoch_length = 2});
    return page();
  }
  [[nodiscard]] std::string page() const { return read_file(folder / "run/report.html"); }

  int64_t epochs;
  TemporaryFolder folder;
  kd::Report report;
  kd::Engine engine{[](kd::Engine& e) { return 1.0 / static_cast<double>(e.epoch()); }};
};

Strings all_between(const std::string& text, const std::string& before, const std::string& after) {
  Strings parts;
  for (size_t at = text.find(before); at != std::string::npos; at = text.find(before, at)) {
    at += before.size();
    parts.push_back(text.substr(at, text.find(after, at) - at));
  }
  return parts;
}

}  // namespace

TEST_CASE("a report shows the curves and the best epoch once the run ends", "[handlers][report]") {
  ReportedRun run({3, 1.5, 2});
  run.report.set_fact("device", "old");
  run.report.set_fact("device", "cpu");
  CHECK(run.folder.list().empty());
  const std::string page = run.run();
  CHECK_THAT(page, has(">completed<") && has("Best epoch: 2, by lowest val/loss"));
  CHECK_THAT(page, has("<tr class=\"best\"><td>2</td><td>4</td><td>0.5</td><td>1.5</td>"));
  CHECK(all_between(page, "<th>device</th><td>", "<") == Strings{"cpu"});
  CHECK(all_between(page, "aria-label=\"", "\"") == Strings{"loss", "samples per second", "seconds per epoch"});
  CHECK_THAT(page, has("train/loss: 0.333333 at epoch 3") && !has("<script") && !has("://"));

  run.report.set_monitor({.metric = "val/loss", .goal = kd::Goal::maximize});
  run.report.set_status("early_stopped");
  run.report.write();
  CHECK_THAT(run.page(), has(">early stopped<") && has("Best epoch: 1, by highest"));
  CHECK(run.folder.list("run") == Strings{"report.html"});
}

TEST_CASE("a report's best epoch heeds the threshold, and falls back on the training loss", "[handlers][report]") {
  CHECK_THAT(ReportedRun({3, 2, 1.9}, {.monitor = kd::MonitorOptions{.threshold = 0.5}}).run(), has("Best epoch: 2,"));
  CHECK_THAT(ReportedRun({1, 2, 3}, {}, {.published = false}).run(), has("epoch: 3, by lowest train/loss"));
}

TEST_CASE("a report tells of a failure, also before the first epoch and after an interrupt", "[handlers][report]") {
  ReportedRun run({1, 2});
  run.engine.on(kd::iteration_started.once(2), [] { throw kd::Error("bad <row>"); });
  if (GENERATE(false, true)) {
    run.engine.on(kd::iteration_completed.once(1), [](kd::Engine& e) { e.interrupt(); });
    CHECK_THAT(run.run(), has(">interrupted<"));
  }
  CHECK_THROWS_WITH(run.run(), "bad <row>");
  CHECK_THAT(run.page(), has(">failed<") && has("bad &lt;row&gt;") && has("No epoch has finished"));
}

TEST_CASE("a report keeps all text as text", "[handlers][report]") {
  const std::string text = "<x a='1'>\"&";
  ReportedRun run({1}, {.title = text, .monitor = kd::MonitorOptions{.metric = text}});
  run.engine.on(kd::epoch_completed, [&](kd::Engine& e) {
    e.publish(text, 1);
    e.publish(text + "vector", kd::Value(floats({1})));
    e.publish(text + "matrix", kd::Value(at::ones({1, 1})));
    run.report.set_status(text, text);
  });
  run.report.set_fact(text, text);
  run.report.set_section(text, text);
  run.report.set_class_names({text});
  CHECK_THAT(run.run(), !has("<x") && !has("'1'") && has("<h1>&lt;x a=&#39;1&#39;&gt;&quot;&amp;</h1>"));
}

TEST_CASE("a report's charts leave gaps, and find a scale for any values", "[handlers][report]") {
  const auto chart = [](const Numbers& values) {
    const std::string page = ReportedRun(values, {}, {.metrics = Strings()}).run();
    return all_between(page, "<h3>loss</h3>", "\n").at(0);
  };
  const auto ticks = [&](const Numbers& values) { return all_between(chart(values), "\"end\">", "<"); };
  CHECK(ticks({0.1, 0.9}) == Strings{"0", "0.2", "0.4", "0.6", "0.8", "1"});
  CHECK(ticks({5, 0.02}) == Strings{"0.01", "0.1", "1", "10"});
  CHECK(ticks({10}) == Strings{"9", "9.5", "10", "10.5", "11"});
  CHECK(std::ranges::count(all_between(chart({1, 2, NAN, 3, 4}), " d=\"", "\"").at(0), 'M') == 2);
  CHECK_THAT(chart({NAN, INFINITY}), has("No value was finite"));
  for (const Numbers& values : {Numbers{0, 0}, {-2, -2}, {1, 1 + 1e-15}, {-9e299, 9e299}, {5e-324, 0}, {1e-290, 1e290}})
    CHECK_THAT(chart(values), has("<circle") && !has("NaN") && !has("∞"));
  CHECK(kd::detail::readable_number(-12345.6) == "-12,346");
  CHECK(kd::detail::readable_number(1.5e-7) == "1.5e-7");
}

TEST_CASE("a report labels matrices and vectors by class, unless there are too many", "[handlers][report]") {
  ReportedRun run({1});
  run.engine.on(kd::epoch_completed, [](kd::Engine& e) {
    e.publish("val/confusion_matrix", kd::Value(labels({5, 1, 2, 7}).view({2, 2})));
    e.publish("val/recall", kd::Value(floats({0.25, 0.5})));
    e.publish("val/large", kd::Value(at::ones({33, 33})));
  });
  run.report.set_class_names({"cat", "dog"});
  const std::string page = run.run();
  CHECK_THAT(all_between(page, "\"dog → cat\"", "/td>").at(0), has(">2<"));
  CHECK_THAT(page, has("Rows are the true class") && has("<th>cat</th><td>0.25</td>") && has("shape is [33, 33]"));
}

TEST_CASE("a resumed run's report is that of the whole run", "[handlers][report]") {
  Numbers losses(1200, 2);
  losses[76] = 0.5;
  losses[79] = NAN;
  ReportedRun whole(losses);
  kd::StateDict saved;
  whole.engine.on(kd::iteration_completed.once(1401), [&](kd::Engine& e) { saved = e.save(); },
                  {kd::Stage::checkpoint});
  const auto loss_chart = [](const std::string& page) { return all_between(page, "<h3>loss</h3>", "\n").at(0); };
  const std::string expected = loss_chart(whole.run());
  CHECK_THAT(expected, has("val/loss: 0.5 at epoch 77"));

  ReportedRun fresh(losses);
  for (ReportedRun* resumed : {&fresh, &whole}) {
    resumed->engine.load(saved);
    const std::string page = resumed->run();
    CHECK(loss_chart(page) == expected);
    CHECK_THAT(page, has("Best epoch: 77,") && has("class=\"best\"><td>77<") && has("finished</th><td>1,200<"));
  }
}

TEST_CASE("a report's history stays small and even, and refuses damaged state", "[handlers][report]") {
  kd::detail::ReportHistory history("train/");
  for (int64_t step = 1; step <= 100'001; ++step)
    history.add({"epoch", {step, step, step}, {{"val/loss", step == 33'333 ? 0.0 : 1.0}}});
  history.close_row();
  CHECK(history.best()->row->epoch == 33'333);
  Ints expected{1};
  for (int64_t step = 256; step <= 100'001; step += 256) expected.push_back(step);
  expected.push_back(100'001);
  Ints kept;
  for (const auto& point : history.curves().at(0).points.items) kept.push_back(point.step);
  CHECK(kept == expected);

  kd::StateDict damaged;
  damaged.set("numbers", floats({1e15}));
  CHECK_THROWS_WITH(history.load(damaged), has("damaged"));
  history.load({});
  CHECK(history.best() == nullptr);
  CHECK(history.curves().empty());
}

TEST_CASE("a report counts samples, and its watch stands still during validation", "[handlers][report]") {
  ReportedRun run({1});
  Numbers readings;
  const auto read_watch = [&] { readings.push_back(run.report.save().number("epoch_seconds")); };
  for (int twice = 0; twice < 2; ++twice)
    run.engine.on(kd::iteration_completed | kd::epoch_completed, read_watch, {kd::Stage::evaluation});
  run.engine.on(kd::epoch_completed, [&] { CHECK(run.report.save().integer("epoch_samples") == 2); });
  run.run();
  REQUIRE(readings.size() == 6);
  for (size_t at = 0; at < 6; at += 2) CHECK(readings[at] == readings[at + 1]);
}

}  // namespace test

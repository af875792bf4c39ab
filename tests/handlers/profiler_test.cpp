// Nothing here is timed: the source, the step and the handlers move a clock of their own.
#include <ATen/ops/embedding.h>
#include <ATen/ops/mm.h>
#include <nlohmann/json.hpp>

#include "support/common.hpp"

namespace test {
namespace {

struct ProfiledRun {
  ProfiledRun() { engine.attach(profiler); }

  kd::ProfileReport run(int64_t iterations = 25) {
    auto source = [this] {
      now += fetch_seconds;
      return 1;
    };
    engine.run(source, {.iterations = iterations});
    return profiler.report();
  }

  void add_slow_handler(const kd::Trigger& trigger, const std::string& name, double seconds) {
    engine.on(trigger, [this, seconds] { now += seconds; }, {.name = name});
  }

  double now = 0;
  double fetch_seconds = 0;
  double step_seconds = 1;
  std::function<void()> work = [] {};
  kd::Profiler profiler{kd::ProfilerOptions{.clock = [this] { return now; }}};
  kd::Engine engine{[this] {
    work();
    now += step_seconds;
  }};
};

kd::ProfileRow profiled_row(const kd::ProfileReport& report, const std::string& name) {
  const auto found = std::ranges::find(report.rows, name, &kd::ProfileRow::name);
  REQUIRE(found != report.rows.end());
  return *found;
}

std::function<void()> many_additions(int count) {
  return [count, total = at::zeros({4}), one = at::ones({4})] {
    for (int i = 0; i < count; ++i) total.add_(one);
  };
}

}  // namespace

TEST_CASE("the profiler finds a run that is starved of data", "[handlers]") {
  ProfiledRun planted;
  planted.fetch_seconds = 3;
  const kd::ProfileReport report = planted.run();
  CHECK(report.verdict == kd::ProfileVerdict::starved_of_data);
  CHECK(report.culprit == "the data source");
  CHECK(report.iterations == 20);
  CHECK(report.rows.at(0).calls == 20);
  CHECK(report.rows.at(0).seconds == 60);
  CHECK(report.rows.at(0).share == 0.75);
  CHECK_THAT(c10::str(report), has("the data source") && has("75.0") && has("starved of data") && has("Prefetch"));
}

TEST_CASE("the profiler finds a step of many tiny operators, unless it is replayed", "[handlers]") {
  ProfiledRun planted;
  planted.work = many_additions(100);
  planted.step_seconds = 200e-6;
  const kd::ProfileReport report = planted.run();
  CHECK(report.operators == 100);
  CHECK(report.verdict == kd::ProfileVerdict::bound_by_overhead);
  CHECK_THAT(report.remedy, has("larger batch"));

  planted.engine.set_step_report({kd::StepPath::graph});
  CHECK(planted.run(30).verdict == kd::ProfileVerdict::bound_by_compute);
}

TEST_CASE("the profiler names a slow handler, and not the one that fired its event", "[handlers]") {
  ProfiledRun planted;
  const kd::Event inner("profiled");
  planted.engine.on(kd::iteration_completed, [&] { planted.engine.fire(inner); }, {.name = "outer"});
  planted.add_slow_handler(inner, "plot", 4);
  const kd::ProfileReport report = planted.run();
  CHECK(report.verdict == kd::ProfileVerdict::stalled_by_handler);
  CHECK(report.culprit == "handler \"plot\" of profiled");
  CHECK(profiled_row(report, report.culprit).share == Approx(0.8));
  CHECK(profiled_row(report, "handler \"outer\" of iteration_completed").seconds == 0);
}

TEST_CASE("the profiler finds dense gradients on a large embedding, and only those", "[handlers]") {
  const int64_t rows = GENERATE(1000, 200'000);
  const bool sparse = GENERATE(false, true);
  const at::Tensor table = at::zeros({rows, 8}).requires_grad_();
  ProfiledRun planted;
  planted.work = [&] { at::embedding(table, labels({1, 5, 7}), -1, false, sparse).sum().backward(); };
  const kd::ProfileReport report = planted.run(7);
  if (rows > 1000 && !sparse) {
    CHECK(report.verdict == kd::ProfileVerdict::dense_embedding);
    CHECK_THAT(report.remedy, has("kd::sparse_embedding(200000, 8)"));
  } else {
    CHECK(report.verdict == kd::ProfileVerdict::bound_by_compute);
  }
}

TEST_CASE("the profiler calls a step of slow operators, or of hardly any, bound by compute", "[handlers]") {
  ProfiledRun slow;
  slow.work = [matrix = at::ones({8, 8})] {
    for (int i = 0; i < 20; ++i) static_cast<void>(at::mm(matrix, matrix));
  };
  slow.fetch_seconds = 0.1;
  slow.add_slow_handler(kd::iteration_completed, "log", 0.1);
  CHECK(slow.run().verdict == kd::ProfileVerdict::bound_by_compute);

  ProfiledRun fused;
  fused.work = many_additions(2);
  fused.step_seconds = 1e-6;
  CHECK(fused.run().verdict == kd::ProfileVerdict::bound_by_compute);
}

TEST_CASE("a handler that waits for the device is blamed only if it does so often", "[handlers]") {
  using Kind = kd::Activity::Kind;
  const auto verdict_with = [](int64_t calls) {
    kd::ProfileFigures figures{.iterations = 100};
    figures.rows.push_back({.name = "step", .kind = Kind::step, .calls = 100, .seconds = 10, .host_seconds = 1});
    figures.rows.push_back({.kind = Kind::handler, .calls = calls, .host_seconds = 9, .waiting_seconds = 9});
    return kd::detail::diagnose(figures).verdict;
  };
  CHECK(verdict_with(100) == kd::ProfileVerdict::stalled_by_handler);
  CHECK(verdict_with(1) == kd::ProfileVerdict::bound_by_compute);
}

TEST_CASE("the profiler leaves out the warm-up, and the time between runs", "[handlers]") {
  ProfiledRun planted;
  planted.add_slow_handler(kd::iteration_completed.once(5), "warm-up", 1000);
  CHECK(planted.run(5).verdict == kd::ProfileVerdict::unmeasured);
  planted.run(10);
  planted.now += 1000;
  const kd::ProfileReport report = planted.run(15);
  CHECK(profiled_row(report, "the step").seconds == 10);
  CHECK(profiled_row(report, "the step").share == 1);

  kd::Engine other([] {});
  CHECK_THROWS_WITH(other.attach(planted.profiler), has("one engine"));
}

TEST_CASE("the trace is valid JSON whatever a handler is called", "[handlers]") {
  const TemporaryFolder folder;
  ProfiledRun planted;
  const std::string hostile = "\"}],\\\n</script>";
  planted.add_slow_handler(kd::iteration_completed, hostile + "\xff", 2);
  planted.run(8);
  planted.profiler.write_trace(folder / "trace.json");

  const auto trace = nlohmann::json::parse(read_file(folder / "trace.json"));
  Numbers starts;
  for (const auto& event : trace.at("traceEvents")) {
    if (event.at("name").get<std::string>().find(hostile) == std::string::npos) continue;
    CHECK(event.at("ph") == "X");
    CHECK(event.at("dur").get<double>() == 2e6);
    starts.push_back(event.at("ts").get<double>());
  }
  CHECK(starts == Numbers{1e6, 4e6, 7e6});
}

TEST_CASE("the trace of a long run stops growing, and the report does not", "[handlers]") {
  const TemporaryFolder folder;
  ProfiledRun planted;
  CHECK(planted.run(51'005).iterations == 51'000);
  planted.profiler.write_trace(folder / "trace.json");
  const std::string text = read_file(folder / "trace.json");
  CHECK(std::ranges::count(text, 'X') == 100'000);
}

}  // namespace test

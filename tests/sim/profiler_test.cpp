// On the simulated device, each kernel takes a microsecond.
#include "sim/sim.hpp"
#include "support/all_handlers.hpp"

namespace test {

TEST_CASE("a handler that reads a value is not charged with the step's kernels", "[sim]") {
  const at::Device device = accelerator();
  const bool reads = GENERATE(true, false);
  const at::Tensor total = at::zeros({}, device);
  const at::Tensor one = at::ones({}, device);
  double now = 0;
  kd::Engine engine([&] {
    for (int i = 0; i < 100; ++i) total.add_(one);
  });
  const auto handler = [&] {
    if (reads) static_cast<void>(total.item<double>());
    now += 100e-6;  // By the host's clock, all of the time passes here.
  };
  engine.on(kd::iteration_completed, handler, {.name = "print"});
  const auto profiler = engine.attach(kd::Profiler({.device = device, .clock = [&] { return now; }}));
  const int64_t waits_before = sim::counters().waits;
  engine.run({.iterations = 15});
  CHECK(sim::counters().waits - waits_before == (reads ? 15 : 0));

  const kd::ProfileReport report = profiler->report();
  CHECK(report.rows.at(0).name == "the step");
  CHECK(report.rows.at(0).seconds == Approx(10 * 100e-6));
  CHECK(report.rows.at(0).share > 0.9);
  CHECK(report.rows.at(0).host_seconds == 0);
  // Work on the host that the device's queue hides is no stall.
  CHECK(report.verdict == (reads ? kd::ProfileVerdict::stalled_by_handler : kd::ProfileVerdict::bound_by_overhead));
  if (reads) CHECK(report.culprit == "handler \"print\" of iteration_completed");
}

TEST_CASE("the profiler knows a graph of tiny kernels, and a fused step that is too small for a GPU", "[sim]") {
  const at::Device device = accelerator();
  const auto path = GENERATE(kd::StepPath::graph, kd::StepPath::fused);
  const kd::Model model = FullRun::make_model({.device = device});
  kd::Adam optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy, {.path = path}));
  const auto profiler = trainer.attach(kd::Profiler({.device = device}));
  trainer.run(kd::Loader(FullRun::make_data(480), {.batch_size = 16, .device = device}));
  kd::ProfileReport report = profiler->report();
  CHECK(report.verdict == kd::ProfileVerdict::bound_by_overhead);
  CHECK_THAT(report.remedy, has("fused") && has("a larger batch") && has("\"cpu\""));

  for (kd::ProfileRow& row : report.rows) row.seconds *= 1000;
  CHECK(kd::detail::diagnose(report).verdict == kd::ProfileVerdict::bound_by_compute);
}

TEST_CASE("the profiler leaves iterations out, and does not wait, while the device is far behind", "[sim]") {
  kd::Engine engine([] {});  // With no kernels, no event completes.
  const auto profiler = engine.attach(kd::Profiler({.device = accelerator()}));
  const int64_t waits_before = sim::counters().waits;
  engine.run({.iterations = 5000});
  CHECK(sim::counters().waits - waits_before == 0);
  const int64_t measured = profiler->report().iterations;
  CHECK(measured > 1000);
  CHECK(measured < 4000);
}

}  // namespace test

// What only the simulated device can show: it counts every wait and every copy.
#include <ranges>
#include <thread>

#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>

#include <kindling/engine/device/detail/streams.hpp>

#include "sim/sim.hpp"
#include "support/all_handlers.hpp"

namespace test {
namespace {

// What has happened on the device since this was made.
struct Tally {
  [[nodiscard]] int64_t waits() const { return sim::counters().waits - waits_before; }
  [[nodiscard]] int64_t downloads() const { return sim::counters().downloads - downloads_before; }

  int64_t waits_before = sim::counters().waits;
  int64_t downloads_before = sim::counters().downloads;
};

}  // namespace

TEST_CASE("the simulator is strict enough to prove something", "[sim]") {
  const at::Device device = accelerator();
  const at::Tensor values = at::ones({2}, device);
  const Tally tally;
  CHECK(values.sum().item<double>() == 2);
  CHECK(tally.waits() == 1);
  CHECK_THROWS_WITH(at::zeros({2}).add_(values), has("device") && has("cpu"));
  CHECK_THROWS_WITH(at::zeros({}).add_(values.sum()), has("device") && has("cpu"));

  const at::Tensor early = kd::detail::pinned_empty({2}, at::kFloat).copy_(values, /*non_blocking=*/true);
  const c10::Event event = kd::detail::mark(kd::detail::current_stream(device));
  CHECK_FALSE(event.query());
  CHECK(early.isnan().all().item<bool>());
  event.synchronize();
  CHECK(numbers_in(early) == Numbers{1, 1});
}

TEST_CASE("200 iterations with everything on never wait, compute makes one transfer, and the results are the CPU's",
          "[sim]") {
  const auto path = GENERATE(kd::StepPath::eager, kd::StepPath::graph);
  FullRunOptions options{
      .step = {.clip_norm = 1, .precision = kd::Precision::float16, .path = kd::StepPath::eager, .exact_replay = true},
      .rows = 200 * 16};
  FullRun reference(options);
  reference.trainer.run(reference.loader, {.epochs = 1});

  options.device = accelerator();
  options.step.path = path;
  options.placement = GENERATE(kd::Placement::resident, kd::Placement::streamed);
  FullRun run(options);
  const Tally whole_run;
  bool checked = false;
  const auto at_the_end = [&](kd::Engine& e) {
    CHECK(whole_run.waits() == 0);
    for (const std::string& name : e.metric_names()) {
      const Tally request;
      CHECK(e.metric(name).number() == e.metric(name).number());
      CHECK(request.downloads() == 1);
      CHECK(request.waits() == 1);
    }
    checked = true;
  };
  run.trainer.on(kd::iteration_completed.once(200), at_the_end, {kd::Stage::checkpoint});
  run.trainer.run(run.loader, {.epochs = 1});
  CHECK(checked);
  CHECK(run.trainer.syncs().unexpected == 0);
  CHECK(run.trainer.step_report().path == path);
  CHECK_THAT(run.progress.str(), has("/200"));
  check_same_results(run, reference, 0);
}

TEST_CASE("a metric that nobody asks for is never read", "[sim]") {
  const at::Device device = accelerator();
  kd::Loader loader(sample_outputs(50, 0), {.batch_size = 8, .device = device});
  kd::Engine engine([] {});
  for (const MetricCase& each : all_metrics()) engine.add_metric(each.name, each.make());
  const Tally tally;
  engine.run(loader, {.epochs = 2});
  CHECK(tally.downloads() == 0);
  CHECK(tally.waits() == 0);
}

TEST_CASE("a value that is asked for arrives later, labelled with its own iteration", "[sim]") {
  const at::Tensor total = at::zeros({}, accelerator());
  kd::Engine engine([&] { return total.add_(1); });
  Ints delays;
  engine.on(kd::iteration_completed.every(50), [&] {
    engine.read_later({.outputs = {"value"}}, [&](const kd::LogRow& row) {
      CHECK(row.values.at(0).value.number() == static_cast<double>(row.stamp.iteration));
      delays.push_back(engine.iteration() - row.stamp.iteration);
    });
  });
  engine.run({.iterations = 400});
  REQUIRE(delays.size() == 8);
  CHECK(delays.front() > 100);
  CHECK(delays.front() < 200);
}

TEST_CASE("a metric fed from several devices keeps state on each", "[sim]") {
  const kd::Dataset data = sample_outputs(30, 1);
  const std::vector<at::Device> devices = kd::available_devices();
  REQUIRE(devices.size() == 3);
  for (const MetricCase& each : all_metrics()) {
    if (!each.lawful) continue;
    CAPTURE(each.name);
    const auto spread = each.make();
    const auto together = each.make();
    for (int64_t part = 0; part < 3; ++part) {
      const kd::Dataset rows = data.select(at::arange(10 * part, 10 * part + 10));
      spread->update({}, *kd::Loader(rows, {.device = devices[part]}).begin());
      together->update({}, *kd::Loader(rows).begin());
    }
    const Tally tally;
    CHECK(alike(spread->compute(), together->compute(), 1e-12));
    CHECK(tally.downloads() == 2);
  }
  CHECK_THROWS_WITH(kd::MeanSquaredError().update(at::zeros({1}, devices[1]), at::zeros({1})), has("sim:0 and cpu"));
}

TEST_CASE("data that does not fit is uploaded on a side stream, ahead of its step", "[sim]") {
  const at::Device device = accelerator();
  const kd::Dataset data{{"input", at::arange(100)}};
  CHECK_FALSE(kd::Loader(data, {.device = device}).is_streamed());
  const int64_t free = sim::counters().free_bytes.exchange(1000);
  kd::Loader loader(data, {.batch_size = 10, .device = device});
  sim::counters().free_bytes = free;
  CHECK(loader.is_streamed());

  const at::Tensor total = at::zeros({}, at::dtype(at::kLong).device(device));
  const int64_t before = sim::counters().side_stream_uploads;
  kd::Engine engine([&](kd::Engine& e, const kd::Batch& batch) {
    // The rows and their numbers make two uploads. This ends only if the next batch is sent during this step.
    while (e.iteration() == 1 && sim::counters().side_stream_uploads - before < 4) std::this_thread::yield();
    total.add_(batch["input"].sum());
  });
  engine.on(kd::iteration_completed.once(3), [&] { engine.terminate_epoch(); });
  const Tally tally;
  engine.run(loader, {.epochs = 2});
  CHECK(tally.waits() == 0);
  CHECK(total.item<int64_t>() == 435 + 4950);
}

TEST_CASE("all passes and loaders upload on one stream, from a pool that NCCL and graphs do not use", "[sim]") {
  const at::Device device = kd::available_devices().back();
  const int64_t streams = sim::counters().streams;
  const int64_t urgent_streams = sim::counters().urgent_streams;
  for (int loaders = 0; loaders < 2; ++loaders) {
    kd::Engine([] {}).run(
        kd::Loader({{"input", at::arange(4)}}, {.device = device, .placement = kd::Placement::streamed}),
        {.epochs = 3});
  }
  CHECK(sim::counters().streams == streams);
  CHECK(sim::counters().urgent_streams - urgent_streams <= 1);
}

TEST_CASE("the chosen device is the current one, for one rank and on the thread that feeds it", "[sim]") {
  const c10::impl::VirtualGuardImpl devices(accelerator().type());
  const c10::DeviceGuard restores(accelerator());
  const at::Device second = kd::choose_device(kd::ProcessGroup(), "sim:1");
  CHECK(devices.getDevice() == second);
  const auto current = [&](int /*i*/) { return at::full({1}, devices.getDevice().index()); };
  kd::Prefetch data(std::views::iota(0, 2) | std::views::transform(current), {.device = second});
  Numbers seen;
  kd::Engine([&](const kd::Batch& batch) { seen.push_back(batch["input"].item<double>()); }).run(data);
  CHECK(seen == Numbers{1, 1});
}

TEST_CASE("a machine with more ranks than devices is refused on each rank", "[sim]") {
  struct Three final : kd::ProcessGroup {
    [[nodiscard]] int size() const override { return 3; }
    [[nodiscard]] int local_size() const override { return 3; }
  };
  CHECK_THROWS_WITH(kd::choose_device(Three()), has("each of the 3 ranks needs a GPU of its own") && has("has 2"));
}

TEST_CASE("the progress display says when cuDNN is tuning", "[sim]") {
  const auto printed_for = [](const kd::Model& model, bool tunes) {
    const auto restore = c10::make_scope_exit([] { kd::autotune_convolutions(false); });
    kd::autotune_convolutions(tunes);
    model.to(accelerator());
    std::ostringstream text;
    kd::Engine engine([] {});
    engine.track("model", model);
    engine.attach(kd::Progress({.stream = &text}));
    engine.run({.iterations = 2});
    return text.str();
  };
  const kd::Model cnn = kd::cnn({.image = {1, 4, 4}, .channels = {2}, .hidden = {}, .outputs = 2});
  CHECK_THAT(printed_for(cnn, true), has("cuDNN is tuning"));
  CHECK_THAT(printed_for(cnn, false), !has("cuDNN"));
  CHECK_THAT(printed_for(kd::mlp({.inputs = 1, .outputs = 1}), true), !has("cuDNN"));
}

TEST_CASE("any data can be prefetched to the device", "[sim]") {
  const at::Device device = accelerator();
  const at::Tensor total = at::zeros({1}, device);
  kd::Engine engine([&](const kd::Batch& batch) { total.add_(batch["input"], batch.number("target")); });
  const Tally tally;
  engine.run(kd::Prefetch(std::vector{std::pair(floats({1}), 10), std::pair(floats({2}), 100)}, {.device = device}),
             {.epochs = 2});
  CHECK(tally.waits() == 0);
  CHECK(total.item<double>() == 420);
}

TEST_CASE("a captured step is one replay and one copy of row numbers", "[sim]") {
  const at::Device device = accelerator();
  const kd::Model model = FullRun::make_model({.device = device});
  kd::Adam optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy, {.path = kd::StepPath::graph}));
  trainer.add_metric("accuracy", kd::Accuracy());
  trainer.attach(kd::NanGuard());
  trainer.attach(kd::NvtxRanges());
  trainer.on(kd::completed, [] {}, {.name = "mine"});
  Ints kernels;
  trainer.on(kd::iteration_completed, [&] { kernels.push_back(sim::counters().kernels); });
  trainer.run(kd::Loader(FullRun::make_data(160), {.batch_size = 16, .device = device}));
  CHECK(kernels[2] - kernels[1] > 30);
  CHECK(std::min(kernels[8] - kernels[7], kernels[9] - kernels[8]) == 2);
  for (const char* range : {"the data source", "the step", "handler \"mine\" of completed"})
    CHECK(std::ranges::count(sim::ranges(), range) > 0);
}

}  // namespace test

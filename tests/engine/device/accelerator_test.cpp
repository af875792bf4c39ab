// These run on the simulated device, and on a GPU where there is one.
#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/dropout.h>

#include <kindling/engine/distributed/detail/backends.hpp>

#include "support/all_handlers.hpp"
#include "support/rms_prop.hpp"

namespace test {
namespace {

// The simulated device has LibTorch's kernels for the CPU. A GPU rounds in its own way.
double tolerance_against_cpu(at::Device device) { return device.is_cuda() ? 1e-3 : 0; }
double tolerance_against_itself(at::Device device) { return device.is_cuda() ? 1e-5 : 0; }

// A custom step for CapturedStep: SGD on one weight, with `extra` applied to the loss.
struct Custom {
  Custom(at::Device device, const kd::CaptureOptions& options,
         const std::function<at::Tensor(const at::Tensor&)>& extra)
      : w(at::zeros({1}, device).requires_grad_()),
        engine(kd::CapturedStep(
            [this, extra](const kd::Batch& batch) -> kd::Output {
              ++calls;
              const at::Tensor loss = extra(batch["input"].mul(w).mean());
              update(loss);
              return {{"loss", loss}};
            },
            options)) {
    engine.attach(update);
    for (int i = 1; i <= 10; ++i) data.push_back(at::full({2}, i, w.options()));
  }

  at::Tensor w;
  kd::Sgd optimizer{{{"w", w}}, {.lr = 1}};
  kd::Update update{optimizer};
  std::vector<at::Tensor> data;
  int calls = 0;
  kd::Engine engine;
};

}  // namespace

TEST_CASE("a full run gives the CPU's results, with resident or streamed data", "[accelerator]") {
  const at::Device device = accelerator();
  const auto placement = GENERATE(kd::Placement::resident, kd::Placement::streamed);
  const bool augments = GENERATE(false, true);
  FullRunOptions options{.step = {.accumulate = 2, .clip_norm = 1, .path = kd::StepPath::eager, .exact_replay = true},
                         .placement = placement};
  if (augments) {
    options.transform = [](kd::Batch& batch, const kd::Randomness& random) {
      batch.set({"input", batch["input"].add(random.uniform(2))});
    };
  }
  FullRun reference(options);
  options.device = device;
  FullRun run(options);
  CHECK(run.loader.is_streamed() == (placement == kd::Placement::streamed));
  for (FullRun* each : {&reference, &run}) each->trainer.run(each->loader, {.epochs = 2});
  check_same_results(run, reference, tolerance_against_cpu(device));
}

TEST_CASE("replay equals eager, with a schedule, dropout, a short last batch and validation", "[accelerator]") {
  const at::Device device = accelerator();
  FullRunOptions options{.device = device, .step = {.clip_norm = 1, .path = kd::StepPath::eager}, .dropout = 0.2};
  options.placement = GENERATE(kd::Placement::resident, kd::Placement::streamed);
  options.step.precision = GENERATE(kd::Precision::float32, kd::Precision::float16);
  FullRun eager(options);
  eager.trainer.run(eager.loader, {.epochs = 3});
  options.step.path = kd::StepPath::graph;
  FullRun captured(options);
  captured.trainer.run(captured.loader, {.epochs = 3});
  CHECK(captured.trainer.step_report().path == kd::StepPath::graph);
  CHECK(captured.trainer.attached<kd::Update>().front()->count() == 21);
  check_same_results(captured, eager, tolerance_against_itself(device));
}

TEST_CASE("an optimizer that is only a rule is replayed, and follows its schedule", "[accelerator]") {
  const at::Device device = accelerator();
  const auto trained = [&](kd::StepPath path) {
    const at::Tensor w = at::zeros({1}, device).requires_grad_();
    const kd::Model model([&](const kd::Batch& batch) { return batch["input"].mul(w); }, {{"w", w}});
    RmsProp optimizer(model.parameters(), {});
    kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse, {.path = path}));
    trainer.attach(kd::Schedule(optimizer, kd::schedule::Cosine()));
    trainer.run(
        kd::Loader({{"input", at::ones({12, 1})}, {"target", at::ones({12, 1})}}, {.batch_size = 1, .device = device}),
        {.epochs = 1});
    CHECK(trainer.step_report().path == path);
    return w.item<double>();
  };
  CHECK(trained(kd::StepPath::graph) == Approx(trained(kd::StepPath::eager)));
}

TEST_CASE("RMSprop, RAdam, Lion and Muon are replayed under a schedule, and wait for nothing", "[accelerator]") {
  const at::Device device = accelerator();
  const auto check = [&]<class Optimizer>(std::type_identity<Optimizer> /*type*/) {
    const auto trained = [&](kd::StepPath path) {
      const at::Tensor w = at::randn({3, 1}, seeded(0)).to(device).requires_grad_();
      const at::Tensor b = at::zeros({1}, device).requires_grad_();
      const kd::Model model([&](const kd::Batch& batch) { return batch["input"].mm(w).add(b); }, {{"w", w}, {"b", b}});
      Optimizer optimizer(model.parameters(), {.lr = 0.01, .weight_decay = 0.1});
      kd::Loader loader(kd::synthetic({.rows = 48}), {.batch_size = 4, .device = device});
      kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse, {.path = path}),
                         {.check_sync = kd::SyncCheckOptions{kd::OnStall::raise, device}});
      trainer.attach(kd::Schedule(optimizer, kd::schedule::Cosine()));
      trainer.run(loader, {.epochs = 1});
      CHECK(trainer.step_report().path == path);
      return model.save().tensors();
    };
    CHECK(identical(trained(kd::StepPath::graph), trained(kd::StepPath::eager)));
  };
  check(std::type_identity<kd::RmsProp>());
  check(std::type_identity<kd::RAdam>());
  check(std::type_identity<kd::Lion>());
  check(std::type_identity<kd::Muon>());
}

TEST_CASE("every metric gives on the device what it gives on the host, and waits for nothing", "[accelerator]") {
  const at::Device device = accelerator();
  const int fault = GENERATE(0, 1, 2);
  const kd::Dataset data = sample_outputs(40, 3);
  if (fault == 1) data["label"].values[7].fill_(9);
  for (const char* name : {"scores", "estimate"}) data[name].values[7].mul_(fault == 2 ? NAN : 1);
  const auto outcome = [&](const MetricCase& each, at::Device place) -> kd::Value {
    kd::Output output;
    for (const kd::Column& column : data) output.set({column.name, column.values.to(place)});
    const auto metric = each.make();
    {
      const kd::SyncGuard guard({kd::OnStall::raise, place});
      for (int i = 0; i < 2; ++i) metric->update(output);
    }
    try {
      return metric->compute();
    } catch (const kd::InputError& error) {
      return static_cast<double>(std::hash<std::string>()(error.what()));
    }
  };
  for (const MetricCase& each : all_metrics()) {
    CAPTURE(each.name, fault);
    if (fault != 1 || each.name != "loss") CHECK(alike(outcome(each, device), outcome(each, at::kCPU), 1e-6));
  }
}

TEST_CASE("every metric that says so can be replayed in a graph", "[accelerator]") {
  const at::Device device = accelerator();
  const auto path = GENERATE(kd::StepPath::graph, kd::StepPath::fused);
  FullRun run({.device = device, .step = {.path = path}, .rows = 64});
  for (const MetricCase& each : all_metrics()) {
    run.trainer.add_metric("all/" + each.name, each.make(), {.listed = false});
  }
  run.trainer.run(run.loader, {.epochs = 2});
  CHECK(run.trainer.step_report().path == path);
  for (const MetricCase& each : all_metrics()) {
    if (!each.lawful) continue;
    CAPTURE(each.name);
    const auto direct = each.make();
    for (const kd::Batch& batch : kd::Loader(FullRun::make_data(64), {.batch_size = 64}))
      direct->update({{"size", batch["label"]}}, batch);
    CHECK(alike(run.trainer.metric("all/" + each.name), direct->compute(), 1e-6));
  }
}

TEST_CASE("averaging over ranks never waits for the device, and on a GPU goes through NCCL", "[accelerator]") {
  const at::Device device = accelerator();
  // Two ranks that would both do the same are one rank whose sums are doubled. That takes only one GPU.
  struct Twins final : kd::ProcessGroup {
    [[nodiscard]] int size() const override { return 2; }
    Wait begin_sum(const at::Tensor& tensor) override {
      if (tensor.scalar_type() != at::kByte) tensor.mul_(2);  // Only the first rank adds to a broadcast.
      return real->begin_sum(tensor);
    }
    std::vector<std::string> exchange(const std::string& bytes) override { return {bytes, bytes}; }
    std::shared_ptr<kd::ProcessGroup> real = std::make_shared<kd::ProcessGroup>();
  };
  const TemporaryFolder folder;
  const auto twins = std::make_shared<Twins>();
  if (device.is_cuda()) twins->real = kd::detail::connect({{.file = folder / "meeting"}, std::chrono::minutes(1)});
  const auto path = GENERATE(kd::StepPath::eager, kd::StepPath::fused, kd::StepPath::graph);
  // The wide one fills two buckets, so that a graph is split in the middle of the backward pass.
  const Ints hidden = path == kd::StepPath::graph ? Ints{512, 512} : Ints{8};
  const auto train = [&](std::shared_ptr<kd::ProcessGroup> group) {
    at::manual_seed(1);
    const kd::Model model = kd::mlp({.inputs = 2, .hidden = hidden, .outputs = 4, .activation = kd::Activation::tanh});
    model.to(device);
    kd::Adam optimizer(model.parameters(), {.lr = 0.02});
    kd::Engine trainer(
        kd::supervised_step(model, optimizer, kd::loss::cross_entropy, {.accumulate = 2, .clip_norm = 1, .path = path}),
        {.group = std::move(group), .check_sync = kd::SyncCheckOptions{kd::OnStall::raise, device}});
    trainer.run(kd::Loader(FullRun::make_data(100), {.batch_size = 16, .device = device, .sharded = false}),
                {.epochs = 3});
    CHECK(trainer.step_report().path == path);
    return model.save().on_host();
  };
  const kd::StateDict alone = train(std::make_shared<kd::ProcessGroup>());
  const kd::StateDict together = train(twins);
  for (const auto& [name, tensor] : alone.tensors()) CHECK(together.tensor(name).allclose(tensor, 1e-4, 1e-4));
}

TEST_CASE("NCCL outwaits the ranks' own timeout, and is given up while an exception unwinds", "[accelerator]") {
  const at::Device device = accelerator();
  const TemporaryFolder folder;
  const kd::detail::Meeting meeting{{.file = folder / "meeting"}, std::chrono::minutes(1)};
  CHECK(kd::detail::nccl_timeout(meeting) == std::chrono::minutes(2));
  if (!device.is_cuda()) return;
  const auto fail = [&] {
    const auto group = kd::detail::connect(meeting);
    group->begin_sum(at::ones({4}, device))();
    throw std::runtime_error("the step failed");
  };
  const CapturedWarnings warnings;
  CHECK_THROWS_WITH(fail(), "the step failed");
  CHECK(warnings.text.empty());
}

TEST_CASE("state loaded under a captured graph is what the next replay uses", "[accelerator]") {
  const at::Device device = accelerator();
  const auto path = GENERATE(kd::StepPath::graph, kd::StepPath::fused);
  FullRun run({.device = device, .step = {.path = path}, .dropout = 0.2});
  kd::StateDict state;
  const kd::Handle saver = run.trainer.on(kd::iteration_completed.once(9), [&] { state = run.trainer.save(); });
  run.trainer.run(run.loader, {.epochs = 2});
  const kd::StateDict weights = run.model.save();
  const double r2 = run.trainer.metric("r2");
  saver.remove();
  std::filesystem::remove_all(run.folder / "checkpoints");
  run.trainer.load(state);
  run.trainer.run(run.loader);
  CHECK(run.trainer.step_report().path == path);
  CHECK(run.trainer.metric("r2").number() == Approx(r2));
  for (const auto& [name, tensor] : run.model.tensors())
    CHECK(tensor.allclose(weights.tensor(name), 0, tolerance_against_itself(device)));

  FullRun on_cpu({.dropout = 0.2});
  on_cpu.trainer.load(state);
  CHECK(on_cpu.trainer.run(on_cpu.loader).iteration == 14);
}

TEST_CASE("a graph notices that a weight was frozen, a mode changed or the data was refilled", "[accelerator]") {
  const at::Device device = accelerator();
  const int change = GENERATE(0, 1, 2);
  const auto run_with = [&](kd::StepPath path) {
    auto run = std::make_unique<FullRun>(FullRunOptions{.device = device, .step = {.path = path}, .dropout = 0.2});
    run->trainer.on(kd::epoch_completed.once(), [&run = *run, change] {
      if (change == 0) run.model.parameters()["0.weight"].requires_grad_(false);
      if (change == 1) run.mode.emplace(run.trainer.tracked_modules());
      if (change == 2) run.loader.refill(FullRun::make_data(260));
    });
    run->trainer.run(run->loader, {.epochs = 3});
    return run;
  };
  const auto eager = run_with(kd::StepPath::eager);
  check_same_results(*run_with(kd::StepPath::graph), *eager, tolerance_against_itself(device));
}

TEST_CASE("a user's step is captured, and handlers see each replay's gradient", "[accelerator]") {
  Custom custom(accelerator(), {.required = true}, std::identity());
  custom.data[6] = custom.data[6].slice(0, 0, 1);
  Numbers gradients;
  custom.engine.on(kd::iteration_completed, [&] { gradients.push_back(custom.w.grad().item<double>()); });
  custom.engine.run(custom.data);
  CHECK(custom.w.item<double>() == -55);
  CHECK(gradients == Numbers{1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  CHECK(custom.calls == 5);  // Three to warm up, the capture, and the first of the short batch's warm-up.
}

TEST_CASE("a step that is not safe to capture runs as it is, and is told why", "[accelerator]") {
  const at::Device device = accelerator();
  int count = 0;
  at::Tensor carried = at::zeros({}, device);
  const at::Tensor on_host = at::zeros({});
  const std::vector<std::pair<std::function<at::Tensor(const at::Tensor&)>, std::string>> cases{
      {[](const at::Tensor& loss) { return loss.item<double>() > 1e9 ? loss.neg() : loss; },
       "aten::item waits for the device"},
      {[&](const at::Tensor& loss) { return loss.add(++count); }, "gives aten::add changes"},
      {[&](const at::Tensor& loss) { return ++count % 2 == 0 ? loss : loss.clone(); }, "operators change"},
      {[&](const at::Tensor& loss) { return loss.add(carried = carried.add(1)); }, "gives aten::add changes"},
      {[&](const at::Tensor& loss) { return ++count % 20 == 4 ? throw std::runtime_error("no room") : loss; },
       "the recording failed: no room"},
      {[&](const at::Tensor& loss) { return loss.add(on_host); }, "uses a tensor on cpu"},
  };
  // A generator outlives this call, and so must not hold the lambdas.
  const auto& [extra, reason] = cases.at(GENERATE(range(0, 6)));
  const CapturedWarnings warnings;
  Custom custom(device, {}, extra);
  custom.engine.run(custom.data);
  CHECK(custom.w.item<double>() == -55);
  CHECK(custom.engine.step_report().path == kd::StepPath::eager);
  CHECK_THAT(custom.engine.step_report().reason, has(reason));
  CHECK_THAT(warnings.text, has(reason));

  count = 0;
  Custom insisting(device, {.required = true}, extra);
  CHECK_THROWS_WITH(insisting.engine.run(insisting.data), has("cannot be replayed") && has(reason));
}

TEST_CASE("after CUDA has invalidated a capture, the step runs as it is, and others are captured", "[accelerator]") {
  const at::Device device = accelerator();
  if (!device.is_cuda()) SKIP("only CUDA invalidates a capture");
  // The wait is no operator, so the warm-up cannot see it. The dropout needs the generator.
  const auto waits_unseen = [device](const at::Tensor& loss) {
    at::accelerator::synchronizeDevice(device.index());
    return loss.add(at::dropout(loss.detach(), 0.5, /*train=*/true));
  };
  const CapturedWarnings warnings;
  Custom custom(device, {}, waits_unseen);
  custom.engine.run(custom.data);
  CHECK(custom.w.item<double>() == -55);
  CHECK_THAT(custom.engine.step_report().reason, has("the recording failed"));

  Custom other(device, {.required = true}, std::identity());
  other.engine.run(other.data);
  CHECK(other.w.item<double>() == -55);
}

TEST_CASE("a cnn trains in mixed precision, as a graph", "[accelerator]") {
  const at::Device device = accelerator();
  const auto precision = GENERATE(kd::Precision::float32, kd::Precision::bfloat16);
  at::manual_seed(0);
  const kd::Model model = kd::cnn({.image = {2, 4, 4}, .channels = {4}, .hidden = {}, .outputs = 2});
  model.to(device);
  const at::Tensor target = at::arange(32).remainder(2);
  const at::Tensor input = at::randn({32, 2, 4, 4}).add(target.view({-1, 1, 1, 1}), 3);
  kd::AdamW optimizer(model.parameters(), {.lr = 0.02});
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy,
                                         {.precision = precision, .path = kd::StepPath::graph}));
  trainer.add_metric("accuracy", kd::Accuracy());
  trainer.run(kd::Loader({{"input", input}, {"target", target}}, {.batch_size = 16, .device = device}), {.epochs = 8});
  CHECK(trainer.metric("accuracy").number() == 1);
  CHECK(trainer.output()["prediction"].scalar_type() ==
        (precision == kd::Precision::float32 ? at::kFloat : at::kBFloat16));
  CHECK(model.tensors()["1.num_batches_tracked"].item<int64_t>() == 16);
}

TEST_CASE("the recommender updates its touched rows without a sync, as on the CPU", "[accelerator]") {
  const at::Device device = accelerator();
  const kd::Dataset data{{"input", at::randint(30, {100, 2}, seeded(0), at::kLong)},
                         {"target", at::randn({100}, seeded(1))}};
  const auto trained = [&](at::Device where, kd::StepPath path) {
    at::manual_seed(0);
    const kd::Model model = kd::recommender({.users = 30, .items = 30, .factors = 4});
    model.to(where);
    kd::Adam optimizer(model.parameters(), {.eps = 1e-3});
    kd::Engine trainer(
        kd::supervised_step(model, optimizer, kd::loss::mse, {.clip_norm = 0.1, .path = path, .exact_replay = true}),
        {.check_sync = kd::SyncCheckOptions{kd::OnStall::raise, where}});
    trainer.run(kd::Loader(data, {.batch_size = 16, .device = where}), {.epochs = 2});
    return model.tensors()["user_factors.weight"].cpu();
  };
  const auto path = GENERATE(kd::StepPath::eager, kd::StepPath::automatic);
  CHECK(trained(device, path).allclose(trained(at::kCPU, kd::StepPath::eager), 0, tolerance_against_cpu(device)));
}

TEST_CASE("a forced overflow is skipped without a wait, and is no failure", "[accelerator]") {
  const FullRunOptions options{.device = accelerator(),
                               .step = {.precision = kd::Precision::float16, .loss_scale = {.initial = 0x1p30}}};
  const auto scaler_of = [](FullRun& run) -> decltype(auto) {
    return run.trainer.attached<kd::Update>().front()->scaler();
  };
  FullRun run(options);
  const kd::StateDict before = run.model.save();
  const CapturedWarnings warnings;
  run.trainer.run(run.loader, {.epochs = 1});
  CHECK_THAT(warnings.text, has("nothing was learnt"));
  CHECK(scaler_of(run)->scale().item<double>() == 0x1p23);
  CHECK(identical(run.model.tensors(), before.tensors()));

  FullRun longer(options);
  longer.trainer.run(longer.loader, {.epochs = 3});
  const kd::LossScaler& scaler = *scaler_of(longer);
  CHECK(longer.optimizer.save().tensor("step/0.bias").item<int64_t>() ==
        21 - 30 + std::ilogb(scaler.scale().item<double>()));
  CHECK(scaler.overflowed().item<double>() == 0);
}

TEST_CASE("the guard catches a deliberate sync, blocking copies and a host index", "[accelerator]") {
  const at::Device device = accelerator();
  const at::Tensor values = at::ones({4}, device);
  kd::SyncGuard guard({.on_stall = kd::OnStall::count, .device = device});
  const auto stalls_in = [&](const auto& work) {
    static_cast<void>(work());
    return guard.take().size();
  };
  CHECK(stalls_in([&] { return values.sum().item<double>(); }) == 1);
  CHECK(stalls_in([&] { return values.cpu(); }) == 1);
  CHECK(stalls_in([&] { return at::tensor({1.0, 2.0}, values.options()); }) == 1);
  CHECK(stalls_in([&] { return values.index({labels({0, 1})}); }) == 1);
  CHECK(stalls_in([&] { return kd::upload(at::ones({4}), device); }) == 0);
  CHECK(stalls_in([&] { return at::ones({4}).sum().item<double>(); }) == 0);
}

TEST_CASE("the NaN guard names the first bad iteration, under a graph too", "[accelerator]") {
  Custom custom(accelerator(), {.required = true}, std::identity());
  custom.data[6].fill_(INFINITY);
  custom.engine.attach(kd::NanGuard());
  CHECK_THROWS_WITH(custom.engine.run(custom.data), has("at iteration 7;"));
}

TEST_CASE("orders that are drawn ahead for a device are the CPU's, after a jump and a refill too", "[accelerator]") {
  const at::Device device = accelerator();
  const bool is_weighted = GENERATE(false, true);
  const auto orders_on = [&](at::Device where) {
    const auto weights = [&](int64_t rows) { return is_weighted ? at::arange(rows, at::kFloat) : at::Tensor(); };
    kd::Loader loader({{"input", at::arange(20'000)}},
                      {.batch_size = 30'000, .shuffle = true, .seed = 3, .device = where, .weights = weights(20'000)});
    std::vector<at::Tensor> orders;
    for (int pass = 0; pass < 16; ++pass) {
      if (pass == 9) loader.seek({2, 0});
      if (pass == 12) loader.refill({{"input", at::arange(21'000)}}, weights(21'000));
      for (const kd::Batch& batch : loader) orders.push_back(batch["input"].cpu());
    }
    return at::cat(orders);
  };
  CHECK(orders_on(device).equal(orders_on(at::kCPU)));
}

TEST_CASE("device memory is a metric", "[accelerator]") {
  const at::Device device = accelerator();
  std::vector<at::Tensor> kept;
  kd::Engine engine([&] { kept.push_back(at::zeros({1 << 18}, device)); });
  engine.add_metric("bytes", kd::DeviceMemory(device, kd::MemoryFigure::allocated));
  Numbers bytes;
  engine.on(kd::iteration_completed, [&] { bytes.push_back(engine.metric("bytes")); });
  engine.run({.iterations = 2});
  CHECK(bytes[1] - bytes[0] == 1 << 20);
}

TEST_CASE("mixed precision follows the model's device, also where a batch begins with ids on the host",
          "[accelerator]") {
  const at::Device device = accelerator();
  const kd::Model model = kd::mlp({.inputs = 2, .outputs = 1});
  model.to(device);
  kd::Sgd optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse, {.precision = kd::Precision::bfloat16}));
  kd::Engine evaluator(kd::evaluation_step(model, nullptr, {kd::Precision::bfloat16}));
  const kd::Batch batch{{"id", labels({7})}, {"input", at::ones({1, 2}, device)}, {"target", at::ones({1}, device)}};
  for (kd::Engine* engine : {&trainer, &evaluator}) {
    engine->run(std::vector{batch});
    CHECK(engine->output()["prediction"].scalar_type() == at::kBFloat16);
  }
}

TEST_CASE("ignored labels are counted on the device, in a graph and in a window", "[accelerator]") {
  const at::Device device = accelerator();
  const int64_t accumulate = GENERATE(1, 3);
  const at::Tensor target = at::randint(3, {40}, seeded(0), at::kLong);
  target.masked_fill_(target.eq(2), -100).slice(0, 20, 24).fill_(-100);
  const kd::Dataset data{{"input", at::randn({40, 2}, seeded(1))}, {"target", target}};
  const auto loss_on = [&](at::Device where) {
    at::manual_seed(0);
    const kd::Model model = kd::mlp({.inputs = 2, .outputs = 2});
    model.to(where);
    kd::Sgd optimizer(model.parameters(), {.lr = 0.5});
    const auto path = where.is_cpu() ? kd::StepPath::eager : kd::StepPath::graph;
    kd::Engine trainer(
        kd::supervised_step(model, optimizer, kd::loss::cross_entropy, {.accumulate = accumulate, .path = path}),
        {.check_sync = kd::SyncCheckOptions{kd::OnStall::raise, where}});
    trainer.add_metric("loss", kd::Average("loss"));
    trainer.run(kd::Loader(data, {.batch_size = 4, .device = where}), {.epochs = 2});
    return trainer.metric("loss").number();
  };
  CHECK(loss_on(device) == Approx(loss_on(at::kCPU)).margin(tolerance_against_cpu(device)));
}

}  // namespace test

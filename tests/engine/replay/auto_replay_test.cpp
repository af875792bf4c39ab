// What `auto` replays, and what it notices: on the CPU, on the simulated device, and on a GPU where there is one.
#include <set>

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>

#include <kindling/engine/device/detail/streams.hpp>

#include "support/all_handlers.hpp"

namespace test {
namespace {

at::Device cpu_or_accelerator() { return GENERATE(false, true) ? accelerator() : at::Device(at::kCPU); }

// Inputs of 1 and targets of 1,000. Under an L1 loss and SGD at a rate of 1, a weight rises by the model's slope in it.
kd::Loader far_targets(int64_t rows, at::Device device) {
  return kd::Loader({{"input", at::ones({rows, 1})}, {"target", at::full({rows, 1}, 1000.0F)}},
                    {.batch_size = 1, .device = device});
}

struct BranchingLayer : torch::nn::Module {
  at::Tensor forward(const at::Tensor& x) { return x.mul(w).mul(++calls % 16 == 0 ? 10 : 1); }
  at::Tensor w = register_parameter("w", at::zeros({1}));
  int calls = 0;
};

// Its input to the LeakyReLU stays negative, so the weight rises by the LeakyReLU's slope in each step.
struct LeakyRun {
  explicit LeakyRun(at::Device device) {
    linear->weight.detach().fill_(-500);
    model.to(device);
  }

  torch::nn::Linear linear{torch::nn::LinearOptions(1, 1).bias(false)};
  torch::nn::LeakyReLU leaky{torch::nn::LeakyReLUOptions().negative_slope(1)};
  kd::Model model{torch::nn::Sequential(linear, leaky)};
  kd::Sgd optimizer{model.parameters(), {.lr = 1}};
  kd::Engine trainer{kd::supervised_step(model, optimizer, kd::loss::l1)};
};

}  // namespace

TEST_CASE("auto runs a user's forward for every batch, and names the option that replays it", "[accelerator]") {
  const at::Device device = cpu_or_accelerator();
  const auto layer = std::make_shared<BranchingLayer>();
  const kd::Model model = GENERATE(false, true) ? kd::Model(layer) : kd::Model(torch::nn::Sequential(layer));
  model.to(device);
  kd::Sgd optimizer(model.parameters(), {.lr = 1});
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::l1));
  const CapturedWarnings warnings;
  trainer.run(far_targets(32, device));
  CHECK(layer->w.item<double>() == 30 + 2 * 10);
  CHECK(trainer.step_report().path == kd::StepPath::eager);
  CHECK_THAT(trainer.step_report().reason, has("StepPath::graph"));

  kd::Engine evaluator(kd::evaluation_step(model));
  evaluator.add_metric("sum", kd::Sum("prediction"));
  evaluator.run(far_targets(32, device));
  CHECK(evaluator.metric("sum").number() == 50 * 50);
}

TEST_CASE("auto runs a user's loss, and a hook that comes later, for every batch", "[accelerator]") {
  const at::Device device = cpu_or_accelerator();
  LeakyRun run(device);
  int calls = 0;
  const CapturedWarnings warnings;
  SECTION("a loss") {
    const auto loss = [&](const at::Tensor& p, const at::Tensor& t) { return ++calls, kd::loss::l1(p, t); };
    kd::Engine(kd::supervised_step(run.model, run.optimizer, loss)).run(far_targets(20, device));
  }
  SECTION("a hook") {
    run.trainer.on(kd::iteration_completed.once(10),
                   [&] { static_cast<void>(run.linear->weight.register_hook([&](const at::Tensor&) { ++calls; })); });
    run.trainer.run(far_targets(30, device));
  }
  CHECK(calls == 20);
}

TEST_CASE("beside a step that auto replays, a metric's transform runs for every batch", "[accelerator]") {
  const at::Device device = cpu_or_accelerator();
  LeakyRun run(device);
  const auto scale = [&](std::vector<at::Tensor>& inputs) { inputs[0] = inputs[0].mul(run.trainer.iteration() / 10); };
  run.trainer.add_metric("sum", kd::Sum("target"), {.transform = scale});
  run.trainer.run(far_targets(20, device));
  CHECK(run.trainer.step_report().path == kd::StepPath::graph);
  CHECK(run.trainer.metric("sum").number() == 1000 * (10 * 1 + 2));
}

TEST_CASE("auto replays stock layers, and notices a changed option at the next step", "[accelerator]") {
  const at::Device device = cpu_or_accelerator();
  const int64_t steps_in_epoch = GENERATE(1, 20);
  LeakyRun run(device);
  run.trainer.on(kd::iteration_completed.once(10), [&] {
    CHECK(run.trainer.step_report().path == kd::StepPath::graph);
    run.leaky->options.negative_slope(0.25);
  });
  run.trainer.run(far_targets(steps_in_epoch, device), {.iterations = 20});
  CHECK(run.linear->weight.item<double>() == -500 + 10 + 10 * 0.25);
  CHECK(run.trainer.step_report().path == kd::StepPath::graph);
}

TEST_CASE("a layer whose option changes at every step runs eagerly", "[accelerator]") {
  const at::Device device = cpu_or_accelerator();
  LeakyRun run(device);
  run.trainer.on(kd::iteration_started,
                 [&](kd::Engine& e) { run.leaky->options.negative_slope(static_cast<double>(e.iteration())); });
  const CapturedWarnings warnings;
  run.trainer.run(far_targets(20, device));
  CHECK(run.linear->weight.item<double>() == -500 + 210);
  CHECK(run.trainer.step_report().path == kd::StepPath::eager);
}

TEST_CASE("a cnn is replayed in epochs of one step, and a changed option of its layers is noticed", "[accelerator]") {
  const at::Device device = accelerator();
  at::manual_seed(0);
  const kd::Model model = kd::cnn({.image = {1, 4, 4}, .channels = {4}, .hidden = {}, .outputs = 1});
  model.to(device);
  kd::Sgd optimizer(model.parameters(), {.lr = 0.01});
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse));
  auto* norm = model.module()->named_children()["1"]->as<torch::nn::BatchNorm2d>();
  at::Tensor mean;
  trainer.on(kd::epoch_completed.once(6), [&] {
    CHECK(trainer.step_report().path == kd::StepPath::graph);
    norm->options.momentum(0.0);
    mean = norm->running_mean.clone();
  });
  trainer.run(kd::Loader({{"input", at::randn({8, 1, 4, 4})}, {"target", at::ones({8, 1})}}, {.device = device}),
              {.epochs = 12});
  CHECK(norm->running_mean.equal(mean));
}

TEST_CASE("graphs that come and go never get the stream of one that lives", "[accelerator]") {
  const at::Device device = accelerator();
  const at::Tensor weight = at::ones({64, 64}, device);
  const std::vector batches(6, weight);
  std::set<c10::StreamId> streams;
  const auto make_engine = [&] {
    return std::make_unique<kd::Engine>(kd::CapturedStep([&](const kd::Batch& batch) -> kd::Output {
      streams.insert(kd::detail::current_stream(device).id());
      return {{"sum", batch["input"].mm(weight).sum()}};
    }));
  };
  const auto sum_of = [&](kd::Engine& engine) { return engine.run(batches).output["sum"].item<double>(); };
  const auto lasting = make_engine();
  sum_of(*lasting);
  REQUIRE(streams.size() == 1);
  const c10::StreamId held = *streams.begin();

  // Either way there are more of them than LibTorch's pool has streams.
  const bool are_kept = GENERATE(false, true);
  streams.clear();
  const CapturedWarnings warnings;
  std::vector<std::unique_ptr<kd::Engine>> others;
  for (int i = 0; i < 40; ++i) {
    if (!are_kept) others.clear();
    CHECK(sum_of(*others.emplace_back(make_engine())) == 64 * 64 * 64);
    CHECK((others.back()->step_report().path == kd::StepPath::graph) == (!are_kept || i < 31));
  }
  CHECK(warnings.text.empty() != are_kept);
  others.clear();
  CHECK_FALSE(streams.contains(held));
  CHECK(sum_of(*lasting) == 64 * 64 * 64);
}

}  // namespace test

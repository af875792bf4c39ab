// What replay does alike on the CPU and on an accelerator: the simulated one, or a GPU where there is one.
#include "support/all_handlers.hpp"

namespace test {
namespace {

at::Device either_device() { return GENERATE(false, true) ? accelerator() : at::Device(at::kCPU); }

// SGD at a rate of 1 on one weight, whose gradient is `factor` times the mean of the input.
struct ScaledStep {
  explicit ScaledStep(at::Device device, int64_t accumulate = 1)
      : w(at::zeros({1}, device).requires_grad_()), update(optimizer, {.accumulate = accumulate}) {
    engine.attach(update);
  }

  at::Tensor w;
  kd::Sgd optimizer{{{"w", w}}, {.lr = 1}};
  kd::Update update;
  double factor = 1;
  int calls = 0;
  kd::Engine engine{kd::CapturedStep(
      [this](const kd::Batch& batch) -> kd::Output {
        ++calls;
        const at::Tensor loss = batch["input"].mul(w).mean().mul(factor);
        update(loss, batch.size());
        return {{"loss", loss}};
      },
      {.required = true})};
};

}  // namespace

TEST_CASE("a number on the host that changes between epochs is noticed", "[accelerator]") {
  ScaledStep step(either_device());
  step.engine.on(kd::epoch_completed.once(2), [&] { step.factor = 10; });
  step.engine.run(std::vector(20, at::ones({2}, step.w.device())), {.epochs = 4});
  CHECK(step.w.item<double>() == -(2 * 20 + 2 * 200));
  CHECK(step.calls <= 11);
}

TEST_CASE("each shape of batch gets a recording, up to a limit", "[accelerator]") {
  const int shapes = GENERATE(3, 18);
  ScaledStep step(either_device());
  std::vector<at::Tensor> data;
  data.reserve(10 * shapes);
  for (int i = 0; i < 10 * shapes; ++i) data.push_back(at::full({1 + i % shapes}, 1.0F, step.w.device()));
  step.engine.run(data);
  CHECK(step.w.item<double>() == Approx(-10 * shapes));
  const int warm_up = step.w.is_cpu() ? 3 : 4;
  CHECK(step.calls == (shapes == 3 ? 3 * warm_up : 16 * warm_up + 2 * 10));
}

TEST_CASE("accumulation is replayed, with a short last window", "[accelerator]") {
  ScaledStep step(either_device(), /*accumulate=*/4);
  std::vector<at::Tensor> data;
  for (int i = 1; i <= 50; ++i) data.push_back(at::full({2}, static_cast<float>(i), step.w.device()));
  step.engine.run(data, {.epochs = 2});
  CHECK(step.update.count() == 26);
  // Twelve windows hold the numbers 1 to 48, whose sum is 1,176, and the last holds 49 and 50.
  CHECK(step.w.item<double>() == -2 * (1176 / 4.0 + 49.5));
  CHECK(step.calls <= 15);
}

TEST_CASE("augmentation is replayed, and draws for each row what it draws in the eager step", "[accelerator]") {
  const at::Device device = either_device();
  const auto placement = GENERATE(kd::Placement::resident, kd::Placement::streamed);
  int transforms = 0;
  const auto seen_with = [&](bool replays) {
    const auto step = [](const kd::Batch& batch) -> kd::Output { return {{"images", batch["input"].mul(2)}}; };
    kd::Engine engine = replays ? kd::Engine(kd::CapturedStep(step, {.required = true})) : kd::Engine(step);
    std::vector<at::Tensor> seen;
    engine.on(kd::iteration_completed, [&] { seen.push_back(engine.output()["images"].clone()); });
    const kd::Transform transform = kd::augment::compose(
        {kd::augment::random_crop(1), kd::augment::random_flip(), kd::augment::normalize({0.5}, {2}),
         kd::augment::replayable([&](kd::Batch&, const kd::Randomness&) { ++transforms; })});
    transforms = 0;
    engine.run(
        kd::Loader(
            {{"input", at::randn({80, 1, 4, 4}, seeded(0))}},
            {.batch_size = 4, .shuffle = true, .device = device, .transform = transform, .placement = placement}),
        {.epochs = 2});
    return at::cat(seen).cpu();
  };
  const at::Tensor eager = seen_with(false);
  CHECK(transforms == 40);
  CHECK(seen_with(true).equal(eager));
  CHECK(transforms <= 5);
}

TEST_CASE("evaluation is replayed, and sees the weights that training has left", "[accelerator]") {
  const at::Device device = either_device();
  const at::Tensor w = at::ones({1}, device);
  int calls = 0;
  const kd::Model model([&](const kd::Batch& batch) { return ++calls, batch["input"].mul(w); }, {{"w", w}});
  kd::Engine evaluator(kd::evaluation_step(model, kd::loss::l1, {.path = kd::StepPath::graph}));
  evaluator.add_metric("loss", kd::Average("loss"));
  std::vector<at::Tensor> kept;
  evaluator.on(kd::iteration_completed, [&] { kept.push_back(evaluator.output()["prediction"]); });
  const at::Tensor input = at::arange(41, at::kFloat).view({-1, 1});
  kd::Loader loader({{"input", input}, {"target", at::zeros({41, 1})}}, {.batch_size = 2, .device = device});
  for (const int weight : {1, 2, 3}) {
    w.fill_(weight);
    kept.clear();
    evaluator.run(loader);
    CHECK(evaluator.metric("loss").number() == Approx(20 * weight));
    CHECK(at::cat(kept).cpu().equal(input.mul(weight)));
  }
  CHECK(evaluator.step_report().path == kd::StepPath::graph);
  CHECK(calls <= 9);
}

}  // namespace test

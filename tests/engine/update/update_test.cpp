#include "support/ranks.hpp"

namespace test {
namespace {

// Plain SGD at rate 1 from 0, where each row of a batch is one sample's gradient.
struct Descent {
  explicit Descent(const kd::UpdateOptions& options, int64_t size = 1, kd::EngineOptions engine_options = {})
      : w(at::zeros({size}).requires_grad_()),
        update(optimizer, options),
        engine([this](const kd::Batch& batch) { update(batch["input"].view({-1, w.size(0)}).mv(w).mean()); },
               std::move(engine_options)) {
    engine.attach(update);
  }

  at::Tensor w;
  kd::Sgd optimizer{{{"w", w}}, {.lr = 1}};
  kd::Update update;
  kd::Engine engine;
};

}  // namespace

TEST_CASE("a short window is flushed and renormalized at the end of the epoch", "[optim]") {
  Descent descent({.accumulate = 4});
  descent.engine.run(std::vector(6, floats({1})));
  CHECK(descent.w.item<double>() == -2);
  CHECK(descent.update.count() == 2);
}

TEST_CASE("accumulated batches weigh by their samples", "[optim]") {
  Descent descent({.accumulate = 2});
  descent.engine.run(std::vector{floats({4}), floats({0, 0, 0})});
  CHECK(descent.w.item<double>() == -1);
}

TEST_CASE("ranks weigh by their samples", "[optim]") {
  const auto [first, second] = on_two_ranks([](const auto& group) {
    Descent descent({}, 1, {.group = group});
    descent.engine.run(std::vector{group->rank() == 0 ? floats({4}) : floats({0, 0, 0})});
    return descent.w.item<double>();
  });
  CHECK(first == -1);
  CHECK(second == -1);
}

TEST_CASE("a stop never flushes a window", "[optim]") {
  Descent descent({.accumulate = 4});
  const bool terminates = GENERATE(true, false);
  descent.engine.on(kd::iteration_completed.once(2),
                    [&](kd::Engine& e) { terminates ? e.terminate() : e.interrupt(); });
  descent.engine.run(std::vector(6, floats({1})));
  CHECK(descent.w.item<double>() == 0);
  CHECK(descent.update.pending() == 2);
}

TEST_CASE("accumulation does not show in the logged loss or the gradient's norm", "[optim]") {
  const at::Tensor w = parameter({0, 2});
  kd::Sgd optimizer({{"w", w}});
  const kd::Model model([&](const kd::Batch&) { return w.dot(floats({3, 4})); }, {{"w", w}});
  kd::Engine engine(
      kd::supervised_step(model, optimizer, [](const auto& value, const auto&) { return value; }, {.accumulate = 4}));
  engine.add_metric("loss", kd::Average("loss"));
  engine.run(std::vector(4, std::pair(0, 0)));
  CHECK(engine.metric("loss").number() == 8);
  CHECK(kd::total_norm(optimizer.gradients()).item<double>() == 5);
}

TEST_CASE("clipping sees the unscaled gradient", "[optim]") {
  const auto scale =
      GENERATE(std::optional<kd::LossScaleOptions>(), std::optional(kd::LossScaleOptions{.initial = 1024}));
  const auto weights_after = [&](kd::UpdateOptions options) {
    options.loss_scale = scale;
    Descent descent(options, 2);
    descent.engine.run(std::vector{floats({3, 4}).view({1, 2})});
    if (options.clip_norm) CHECK(descent.update.gradient_norm().item<double>() == 5);
    return numbers_in(descent.w);
  };
  CHECK(all_near(weights_after({.clip_norm = 1}), {-0.6, -0.8}));
  CHECK(all_near(weights_after({.clip_norm = 6}), {-3, -4}));
  CHECK(all_near(weights_after({.clip_value = 3.5}), {-3, -3.5}));
}

TEST_CASE("an overflow in float16 changes nothing but the scale, which then grows again", "[optim]") {
  const at::Tensor w = parameter({1});
  kd::Adam optimizer({{"w", w}});
  kd::Update update(optimizer, {.loss_scale = kd::LossScaleOptions{.initial = 1024, .growth_interval = 2}});
  const auto step = [&](double gradient) { update(w.to(at::kHalf).mul(gradient).to(at::kFloat).sum()); };
  step(1);
  const kd::StateDict before = optimizer.save();
  const auto weight = w.item<double>();
  step(100);  // 102,400 is past float16's 65,504.
  CHECK(w.item<double>() == weight);
  CHECK(identical(optimizer.save().tensors(), before.tensors()));
  CHECK(update.scaler()->scale().item<double>() == 512);
  step(1);
  step(1);
  CHECK(update.scaler()->scale().item<double>() == 1024);
  CHECK(optimizer.save().tensor("step/w").item<int64_t>() == 3);
}

TEST_CASE("a misused update says what to do", "[optim]") {
  const at::Tensor w = parameter({1, 2});
  kd::Sgd optimizer({{"w", w}});
  kd::Update update(optimizer, {.accumulate = 2});
  CHECK_THROWS_WITH(update(w.sum()), has("attach it to the engine"));
  CHECK_THROWS_WITH(update(w.mul(2), 1), has("take its mean"));
  CHECK_THROWS_WITH(update(w.detach().sum(), 1), has("does not depend on a parameter"));
}

TEST_CASE("a step of one's own gives the count of its loss's terms to the Update and to the output", "[optim]") {
  const at::Tensor w = parameter({1});
  kd::Sgd optimizer({{"w", w}}, {.lr = 1});
  kd::Update update(optimizer, {.accumulate = 3});
  kd::Engine engine([&](const kd::Batch& batch) {
    const at::Tensor count = batch["input"].ne(0).sum();
    const at::Tensor loss = batch["input"].mul(w).sum().div(count.clamp_min(1));
    update(loss, count);
    kd::Output output{{"loss", loss}};
    output.set_count(count);
    return output;
  });
  engine.attach(update);
  engine.add_metric("labels", kd::Average("loss"));
  engine.add_metric("batches", kd::Average("loss", {kd::Weighting::batches}));
  engine.add_metric("running", kd::RunningAverage("loss", {.decay = 0.75}));
  engine.run(std::vector{floats({0, 0, 0}), floats({6, 0, 0}), floats({2, 2, 2})});
  CHECK(all_near({w.item<double>(), engine.metric("labels"), engine.metric("batches"), engine.metric("running")},
                 {-2, 3, 4, 5}));
  CHECK_THROWS_WITH(update(w.sum(), floats({1})), has("0-dim integer"));
}

}  // namespace test

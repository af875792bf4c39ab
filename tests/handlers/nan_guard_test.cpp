#include "support/common.hpp"

namespace test {
namespace {

// The loss is each batch's number times a weight.
struct Guarded {
  explicit Guarded(const kd::NanGuardOptions& options, const kd::UpdateOptions& update_options = {})
      : update(optimizer, update_options) {
    engine.attach(kd::NanGuard(options));
    engine.attach(update);
  }

  at::Tensor w = parameter({1});
  kd::Sgd optimizer{{{"w", w}}};
  kd::Update update;
  kd::Engine engine{[this](const kd::Batch& batch) -> kd::Output {
    const at::Tensor loss = w.sum().mul(batch.number());
    update(loss);
    return {{"loss", loss}};
  }};
};

}  // namespace

TEST_CASE("the NaN guard stops the run, and names the first bad iteration", "[handlers]") {
  Guarded guarded({.every = 4});
  Numbers data(12, 1);
  data[5] = GENERATE(NAN, INFINITY);
  CHECK_THROWS_WITH(guarded.engine.run(data), has("diverged") && has("at iteration 6;"));
  CHECK(guarded.engine.iteration() <= 8);
  CHECK(guarded.engine.metric_names().empty());
}

TEST_CASE("the NaN flag is sticky, and part of the run's state", "[handlers]") {
  const auto step = [](kd::Engine& e) -> kd::Output { return {{"loss", e.iteration() == 2 ? NAN : 1}}; };
  kd::Engine first(step);
  first.attach(kd::NanGuard());
  kd::StateDict state;
  first.on(kd::iteration_completed.once(3), [&] { state = first.save(); });
  bool logged = false;
  first.on(kd::epoch_completed, [&] { logged = true; }, {kd::Stage::evaluation});
  CHECK_THROWS_AS(first.run({.iterations = 5}), kd::Diverged);
  CHECK_FALSE(logged);

  kd::Engine second(step);
  second.attach(kd::NanGuard());
  second.load(state);
  CHECK_THROWS_WITH(second.run({}), has("at iteration 2;"));
}

TEST_CASE("weights that the last step poisoned are found, though its loss was finite", "[handlers]") {
  const at::Tensor w = parameter({0});
  kd::Sgd optimizer({{"w", w}});
  kd::Update update(optimizer);
  kd::Engine engine([&]() -> kd::Output {
    update(w.sqrt().sum());
    return {{"loss", 0}};
  });
  engine.attach(update);
  engine.attach(kd::NanGuard());
  CHECK_THROWS_WITH(engine.run({.iterations = 1}), has("\"w\" is NaN or infinite after iteration 1"));
}

TEST_CASE("the loss scale has a floor, and gradients that overflow even there are a failure", "[handlers]") {
  Guarded guarded({.most_skipped = 5}, {.loss_scale = kd::LossScaleOptions{.initial = 4}});
  guarded.w.register_hook([](const at::Tensor& gradient) { return gradient.mul(INFINITY); });
  CHECK_THROWS_WITH(guarded.engine.run(Numbers(6, 1)), has("the last 6 updates all overflowed"));
  CHECK(guarded.update.scaler()->scale().item<double>() == 1);
}

TEST_CASE("under loss scaling, skipped steps are no failure until they never end", "[handlers]") {
  const kd::NanGuardOptions options{.most_skipped = 3};
  const kd::UpdateOptions scaled{.loss_scale = kd::LossScaleOptions()};
  CHECK(Guarded(options, scaled).engine.run(Numbers{1, INFINITY, NAN, 1, NAN, 1}).status == kd::Status::completed);
  CHECK_THROWS_WITH(Guarded(options, scaled).engine.run(Numbers{1, NAN, 1, NAN, NAN, NAN, 1}),
                    has("at iteration 4 and the 2 after it"));
}

}  // namespace test

#include <ATen/ops/cross_entropy_loss.h>

#include "support/ranks.hpp"

namespace test {
namespace {

// Twelve sequences of four tokens and three classes. Rows 4 and 5 are all padding.
struct Tokens {
  explicit Tokens(int seed)
      : input(at::randn({12, 3, 4}, seeded(seed), at::kDouble)),
        target(at::randint(3, {12, 4}, seeded(seed + 1), at::kLong)) {
    target.masked_fill_(at::randn({12, 4}, seeded(seed + 2)).gt(0), -100).slice(0, 4, 6).fill_(-100);
  }

  // LibTorch's loss and gradient for all rows at once, at a scale of 1.
  [[nodiscard]] std::pair<double, Numbers> loss_and_gradient() const {
    const at::Tensor scale = at::ones({3, 1}, at::kDouble).requires_grad_();
    const at::Tensor loss = at::cross_entropy_loss(input.mul(scale), target);
    loss.backward();
    return {loss.item<double>(), numbers_in(scale.grad())};
  }

  [[nodiscard]] kd::Loader batches(int64_t size) const {
    return kd::Loader({{"input", input}, {"target", target}}, {.batch_size = size});
  }

  at::Tensor input;
  at::Tensor target;
};

// It takes one step, at the end of the epoch.
struct Tagger {
  explicit Tagger(const kd::LossFunction& loss, kd::EngineOptions options = {}, int64_t accumulate = 12)
      : engine(kd::supervised_step(model, optimizer, loss, {.accumulate = accumulate}), std::move(options)) {
    engine.add_metric("loss", kd::Average("loss"));
    engine.add_metric("again", kd::Loss(loss));
    engine.attach(kd::NanGuard());
  }

  at::Tensor scale = at::ones({3, 1}, at::kDouble).requires_grad_();
  kd::Model model{[this](const kd::Batch& batch) { return batch["input"].mul(scale); }, {{"scale", scale}}};
  kd::Sgd optimizer{model.parameters(), {.lr = 1}};
  kd::Engine engine;
};

at::Tensor own_cross_entropy(const at::Tensor& prediction, const at::Tensor& target) {
  return at::cross_entropy_loss(prediction.transpose(1, 2).flatten(0, 1), target.flatten());
}

}  // namespace

TEST_CASE("with ignored labels, any batching and any resume point give the loss and gradient of one batch", "[optim]") {
  const int64_t size = GENERATE(1, 2, 5);
  const int kind = GENERATE(0, 1, 2);
  const kd::LossFunction loss = std::array<kd::LossFunction, 3>{kd::loss::cross_entropy, own_cross_entropy,
                                                                kd::loss::weighted_cross_entropy(at::ones({3}))}
                                    .at(kind);
  const Tokens tokens(static_cast<int>(size));
  const auto [expected, gradient] = tokens.loss_and_gradient();
  Tagger first(loss);
  first.engine.on(kd::iteration_completed.once(6 / size), [](kd::Engine& e) { e.interrupt(); });
  first.engine.run(tokens.batches(size));
  Tagger second(loss);
  second.engine.load(first.engine.save());
  second.engine.run(tokens.batches(size));
  CHECK(all_near({second.engine.metric("loss"), second.engine.metric("again")}, {expected, expected}));
  CHECK(all_near(numbers_in(second.scale.neg().add(1)), gradient));
}

TEST_CASE("ranks weigh by the labels that count, also with an empty share", "[optim]") {
  const Tokens tokens(7);
  const auto [expected, gradient] = tokens.loss_and_gradient();
  const auto [size, accumulate] = GENERATE(table<int64_t, int64_t>({{12, 1}, {4, 3}, {11, 2}, {1, 12}}));
  const auto results = on_ranks(2, [&, batch_size = size, batches = accumulate](const auto& group) {
    Tagger tagger(kd::loss::cross_entropy, {.group = group}, batches);
    tagger.engine.run(tokens.batches(batch_size));
    return std::pair(tagger.engine.metric("loss").number(), numbers_in(tagger.scale.neg().add(1)));
  });
  for (const auto& [loss, step] : results) {
    CHECK(loss == Approx(expected));
    CHECK(all_near(step, gradient));
  }
}

TEST_CASE("fused batches and batches with ignored labels share a window", "[optim]") {
  const at::Tensor input = at::randn({8, 2}, seeded(0));
  const at::Tensor target = labels({0, 1, 1, 0, -100, -100, -100, 1});
  const kd::Model model = kd::mlp({.inputs = 2, .outputs = 2});
  at::cross_entropy_loss(model(input), target).backward();
  const at::Tensor weight = model.parameters()["0.weight"];
  const at::Tensor expected = weight.sub(weight.grad()).detach();
  kd::Sgd optimizer(model.parameters(), {.lr = 1});
  kd::Engine engine(kd::supervised_step(model, optimizer, kd::loss::cross_entropy, {.accumulate = 2}));
  engine.run(kd::Loader({{"input", input}, {"target", target}}, {.batch_size = 4}));
  CHECK(weight.allclose(expected, 0, 1e-6));
}

TEST_CASE("a batch with no label that counts has a loss of 0, but a quantity of -100 is no padding", "[optim]") {
  CHECK(kd::loss::cross_entropy(at::ones({2, 3}), labels({-100, -100})).item<double>() == 0);
  kd::Loss error(kd::loss::l1);
  error.update(floats({0}).view({1, 1}), labels({-100}));
  error.update(floats({0}).view({1, 1}), labels({0}));
  CHECK(error.compute().number() == 50);
}

TEST_CASE("a batch whose backward pass throws leaves nothing in the window", "[optim]") {
  const at::Tensor early = parameter({0});
  const at::Tensor late = parameter({0});
  kd::Sgd optimizer({{"early", early}, {"late", late}}, {.lr = 1});
  kd::Update update(optimizer, {.accumulate = 2});
  kd::Engine engine([&](const kd::Batch& batch) {
    const at::Tensor hidden = batch["input"].mul(early);
    if (batch.size() == 3) hidden.register_hook([](const at::Tensor&) -> at::Tensor { throw kd::Error("no room"); });
    update(hidden.add(batch["input"].mul(late)).mean());
  });
  engine.attach(update);
  engine.on(kd::exception_raised, [](kd::Engine& e) { e.carry_on(); });
  const at::Tensor failing = floats({100, 100, 100});
  engine.run(std::vector{failing, floats({1}), failing, floats({3})});
  CHECK(all_near(numbers_in(at::cat({early, late})), {-2, -2}));
}

TEST_CASE("many labels per row do not make an accumulated backward pass larger", "[optim]") {
  const at::Tensor scale = at::ones({2, 1}).requires_grad_();
  double largest = 0;
  const kd::Model model(
      [&](const kd::Batch& batch) {
        at::Tensor scores = batch["input"].mul(scale);
        scores.register_hook([&](const at::Tensor& gradient) { largest = gradient.abs().max().item<double>(); });
        return scores;
      },
      {{"scale", scale}});
  kd::Sgd optimizer(model.parameters(), {.lr = 0.1});
  kd::Engine engine(kd::supervised_step(model, optimizer, kd::loss::cross_entropy, {.accumulate = 2}));
  engine.run(
      kd::Loader({{"input", at::zeros({2, 2, 1000})}, {"target", at::zeros({2, 1000}, at::kLong)}}, {.batch_size = 1}));
  CHECK(largest == Approx(0.5 / 2000));
}

}  // namespace test

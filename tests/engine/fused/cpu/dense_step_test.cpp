#include <random>

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

#include <kindling/engine/kernels/simd/detail/arrays.hpp>

#include "support/fused.hpp"

namespace test {
namespace {

struct RandomCase {
  kd::MlpOptions shape{};
  int64_t batch_size = 0;
  kd::LossFunction loss;
  kd::Dataset data;
};

// Odd widths, batches of one, ragged last batches, bytes as input, and every third model too large for private
// gradients.
RandomCase random_case(unsigned seed) {
  std::mt19937 random(seed);
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(random() % most) + 1; };
  const bool large = seed % 3 == 2;
  RandomCase each{{up_to(70), {}, 1 + up_to(9), static_cast<kd::Activation>(seed % 4)},
                  seed % 7 == 0 ? 1 : up_to(large ? 700 : 400),
                  {},
                  {}};
  if (large) each.shape.hidden = {250 + up_to(20), 260 + up_to(20)};
  for (int64_t depth = large ? 0 : seed % 5; depth > 0; --depth) each.shape.hidden.push_back(up_to(90));
  const int64_t rows = 2 * each.batch_size + up_to(each.batch_size);
  std::tie(each.loss, each.data) = random_task(seed, each.shape, rows, /*has_bytes=*/seed % 2 != 0);
  return each;
}

// Whether rounding could put a ReLU's input, or an L1 loss's error, on the other side of zero.
bool is_near_kink(const RandomCase& each, const kd::NamedTensors& weights, const kd::Batch& batch) {
  at::Tensor x = batch["input"];
  for (size_t layer = 0; layer <= each.shape.hidden.size(); ++layer) {
    x = at::linear(x, weights[c10::str(2 * layer, ".weight")], weights[c10::str(2 * layer, ".bias")]);
    if (layer == each.shape.hidden.size()) break;
    if (each.shape.activation == kd::Activation::relu && x.abs().min().item<double>() < 1e-6) return true;
    x = std::array{x.relu(), x.tanh(), x.sigmoid(), at::gelu(x)}.at(static_cast<size_t>(each.shape.activation));
  }
  return *each.loss.target<decltype(&kd::loss::l1)>() == &kd::loss::l1 &&
         x.sub(batch["target"]).abs().min().item<double>() < 1e-5;
}

kd::Model tanh_mlp(int64_t width, int64_t outputs = 1) {
  at::manual_seed(5);
  return kd::mlp({.inputs = 3, .hidden = {width, width}, .outputs = outputs, .activation = kd::Activation::tanh});
}

}  // namespace

TEST_CASE("each of 100 fused steps has float64 autograd's gradients, on every instruction set", "[fused]") {
  const unsigned seed = GENERATE(range(0U, 20U));
  const RandomCase each = random_case(seed);
  at::manual_seed(seed);
  const kd::Model reference = kd::mlp(each.shape);
  reference.module()->to(at::kDouble);
  kd::Adam reference_optimizer(reference.parameters());
  const kd::Model model = kd::mlp(each.shape);
  kd::Sgd optimizer(model.parameters());
  kd::Engine fused(kd::supervised_step(model, optimizer, each.loss, {.path = kd::StepPath::fused}));
  fused.start();
  kd::Loader loader(each.data, {.batch_size = each.batch_size, .shuffle = true});
  int compared = 0;
  for (int step = 0; step < 100; ++step) {
    CAPTURE(seed, step);
    const kd::Batch untouched = *loader.begin();
    const kd::Batch copy = untouched;  // NOLINT(performance-unnecessary-copy-initialization): this one gathers.
    const kd::Batch wide{{"input", copy["input"].to(at::kDouble)}, {"target", copy["target"]}};
    reference_optimizer.zero_grad();
    const at::Tensor prediction = reference(wide);
    const at::Tensor loss = each.loss(prediction, wide["target"]);
    loss.backward();
    const bool at_kink = is_near_kink(each, reference.tensors(), wide);
    kd::detail::simd::for_each_instruction_set([&](const std::string& name) {
      CAPTURE(name);
      model.tensors().copy_from(reference.tensors());
      fused.step(step % 2 == 0 ? untouched : kd::Batch{{"input", copy["input"]}, {"target", copy["target"]}});
      REQUIRE(relative_error({fused.output()["loss"]}, {loss}) < 1e-5);
      REQUIRE(relative_error({fused.output()["prediction"]}, {prediction}) < 1e-4);
      REQUIRE(fused.output()["target"].equal(copy["target"]));
      if (!at_kink) REQUIRE(relative_error(optimizer.gradients(), reference_optimizer.gradients()) < 1e-4);
    });
    compared += at_kink ? 0 : 1;
    reference_optimizer.step();
  }
  CHECK(compared > 20);
}

TEST_CASE("a free run stays with autograd, for every optimizer, with a schedule, clipping and accumulation",
          "[fused]") {
  const int64_t width = GENERATE(21, 260);
  const auto options = GENERATE(kd::SupervisedOptions(), kd::SupervisedOptions{.accumulate = 3, .clip_norm = 0.5});
  for (const auto& [name, make_optimizer] : all_optimizers()) {
    const auto trained = [&, make = make_optimizer](kd::StepPath path) {
      const kd::Model model = tanh_mlp(width);
      kd::SupervisedOptions own = options;
      own.path = path;
      const kd::OptimizerRef optimizer = make(model.parameters());
      kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse, own));
      trainer.attach(kd::Schedule(optimizer, kd::schedule::Cosine()));
      trainer.run(kd::Loader(kd::synthetic({.rows = 330}), {.batch_size = 70, .shuffle = true}), {.iterations = 100});
      return tensors_of(model);
    };
    const auto expected = trained(kd::StepPath::eager);
    kd::detail::simd::for_each_instruction_set([&, label = name](const std::string& set) {
      CAPTURE(label, set, width, options.accumulate);
      CHECK(relative_error(trained(kd::StepPath::fused), expected) < 1e-4);
    });
  }
}

TEST_CASE("with dropout, LayerNorm and SiLU in any order, a fused run stays with autograd", "[fused]") {
  namespace nn = torch::nn;
  const int64_t width = GENERATE(21, 260);
  const int64_t accumulate = GENERATE(1, 3);
  const int layout = GENERATE(0, 1, 2);
  const auto make_model = [&]() -> kd::Model {
    if (layout == 0)
      return kd::mlp(
          {.inputs = 3, .hidden = {width, width}, .outputs = 1, .activation = kd::Activation::silu, .dropout = 0.3});
    const nn::LayerNormOptions norm({width});
    if (layout == 1) {
      return nn::Sequential(nn::Linear(3, width), nn::LayerNorm(norm), nn::SiLU(), nn::Dropout(0.2),
                            nn::Linear(width, width), nn::Tanh(),
                            nn::LayerNorm(nn::LayerNormOptions(norm).elementwise_affine(false)), nn::Linear(width, 1));
    }
    return nn::Sequential(nn::Linear(3, width), nn::Dropout(0.5), nn::ReLU(), nn::Linear(width, width), nn::GELU(),
                          nn::Dropout(0.1), nn::LayerNorm(norm), nn::Sigmoid(), nn::Linear(width, 1));
  };
  const auto changes_with = [&](kd::StepPath path) {
    at::manual_seed(1);
    const kd::Model model = make_model();
    const kd::StateDict start = model.save();
    kd::Sgd optimizer(model.parameters(), {.lr = 0.002, .momentum = 0.5});
    kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse,
                                           {.accumulate = accumulate, .path = path, .exact_replay = true}));
    trainer.run(kd::Loader(kd::synthetic({.rows = 700}), {.batch_size = 150, .shuffle = true}), {.iterations = 12});
    CHECK(trainer.step_report().path == path);
    std::vector<at::Tensor> changes;
    for (const auto& [name, tensor] : model.tensors()) changes.push_back(tensor.detach() - start.tensor(name));
    return changes;
  };
  const auto expected = changes_with(kd::StepPath::eager);
  kd::detail::simd::for_each_instruction_set([&](const std::string& name) {
    const auto actual = changes_with(kd::StepPath::fused);
    for (size_t i = 0; i < expected.size(); ++i) {
      CAPTURE(name, width, accumulate, layout, i);
      // The changes are small beside the weights, whose rounding they include.
      CHECK(relative_error({actual[i]}, {expected[i]}) < 1e-2);
    }
    CHECK(relative_error(actual, expected) < 1e-3);
  });
}

TEST_CASE("the fused step is repeatable, and resumes exactly from the middle of a window", "[fused]") {
  const int64_t width = GENERATE(48, 260);
  const int64_t accumulate = GENERATE(1, 3);
  const auto trained = [&](kd::StateDict& state) {
    const kd::Model model = tanh_mlp(width, 4);
    kd::Adam optimizer(model.parameters());
    kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy, {.accumulate = accumulate}));
    if (!state.empty()) trainer.load(state);
    trainer.on(kd::iteration_completed.once(5), [&] { state = trainer.save(); });
    trainer.run(kd::Loader(kd::synthetic({.rows = 5000, .classes = 4}), {.batch_size = 1100, .shuffle = true}),
                {.epochs = 2});
    CHECK(trainer.step_report().path == kd::StepPath::fused);
    return model.tensors();
  };
  kd::StateDict first;
  kd::StateDict second;
  const kd::NamedTensors unbroken = trained(first);
  CHECK(identical(trained(second), unbroken));
  CHECK(identical(trained(first), unbroken));
}

TEST_CASE("a user's Sequential is recognized, and anything else falls back with a reason", "[fused]") {
  namespace nn = torch::nn;
  const auto report_for = [](const kd::Model& model, const kd::LossFunction& loss = kd::loss::mse,
                             kd::StepPath path = kd::StepPath::automatic) {
    kd::Sgd optimizer(model.parameters());
    kd::Engine trainer(kd::supervised_step(model, optimizer, loss, {.path = path}));
    trainer.run(kd::Loader(kd::synthetic({.rows = 4})));
    return trainer.step_report();
  };
  const nn::Sequential plain(nn::Flatten(), nn::Linear(nn::LinearOptions(3, 4).bias(false)), nn::GELU(),
                             nn::Linear(4, 4), nn::Linear(4, 1));
  CHECK(report_for(plain).path == kd::StepPath::fused);
  CHECK_THAT(report_for(plain, [](const auto& p, const auto& t) { return kd::loss::l1(p, t); }).reason,
             has("not one of kindling::loss"));
  CHECK_THAT(report_for(nn::Sequential(nn::Linear(3, 1), nn::Sigmoid())).reason, has("does not end in a dense layer"));
  const nn::Sequential with_dropout(nn::Dropout(0.5), nn::Linear(3, 1));
  CHECK(report_for(with_dropout).path == kd::StepPath::eager);
  CHECK_THROWS_WITH(report_for(with_dropout, kd::loss::mse, kd::StepPath::fused),
                    has("does not apply") && has("Dropout"));
  plain->parameters().front().register_hook([](const at::Tensor& gradient) { return gradient; });
  CHECK_THAT(report_for(plain).reason, has("gradient hook"));
}

TEST_CASE("what the fused step cannot take goes through autograd, in the same window", "[fused]") {
  const auto trained = [](kd::StepPath path) {
    const kd::Model model = tanh_mlp(5, 3);
    kd::Sgd optimizer(model.parameters(), {.lr = 0.5});
    kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy, {.accumulate = 3, .path = path}));
    const at::Tensor x = at::randn({2, 3}, seeded(1));
    const kd::Batch usual{{"input", x}, {"target", labels({0, 2})}};
    const kd::Batch ignoring{{"input", x}, {"target", labels({-100, 1})}};
    trainer.on(kd::iteration_completed.once(6), [&] { model.parameters()["0.weight"].requires_grad_(false); });
    trainer.run(std::vector{usual, ignoring, usual, ignoring, usual, usual, usual});
    return tensors_of(model);
  };
  CHECK(relative_error(trained(kd::StepPath::fused), trained(kd::StepPath::eager)) < 1e-5);
}

TEST_CASE("a change to the model during a run is noticed", "[fused]") {
  namespace nn = torch::nn;
  const nn::Linear last(4, 1);
  const nn::Dropout dropout(0.0);
  nn::Sequential model(nn::Linear(3, 4), dropout, last);
  kd::Adam optimizer(model->named_parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse));
  const kd::Batch batch{{"input", at::ones({2, 3})}, {"target", at::ones({2})}};
  trainer.start();
  trainer.step(batch);
  CHECK(trainer.step_report().path == kd::StepPath::fused);
  const int change = GENERATE(0, 1, 2);
  if (change == 0) last->weight.register_hook([](const at::Tensor& gradient) { return gradient.mul(0); });
  if (change == 1) model[1]->as<nn::Dropout>()->options.p(0.5);
  if (change == 2) model->push_back(nn::Tanh());
  trainer.step(batch);
  CHECK(trainer.step_report().path == kd::StepPath::eager);
}

TEST_CASE("a weight that was resized is an error, and naming the fused step for data that it cannot take is too",
          "[fused]") {
  const kd::Model model = kd::recommender({.users = 2, .items = 2});
  kd::Adam optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse));
  const kd::Batch batch{{"input", labels({1, 1}).view({1, 2})}, {"target", floats({1})}};
  trainer.run(std::vector{batch}, {.epochs = 1});
  for (const auto& [name, table] : model.parameters()) table.set_data(at::cat({table, table}).detach());
  CHECK_THROWS_WITH(trainer.run(std::vector{batch}, {.epochs = 2}), has("make a new optimizer"));

  const kd::Model dense = tanh_mlp(2, 2);
  kd::Sgd sgd(dense.parameters());
  kd::Engine insisting(kd::supervised_step(dense, sgd, kd::loss::cross_entropy, {.path = kd::StepPath::fused}));
  CHECK_THROWS_WITH(insisting.run(std::vector{std::pair(at::ones({1, 3}), at::full({1, 2}, 0.5))}),
                    has("does not apply"));
}

TEST_CASE("the fused step does not hide a NaN", "[fused]") {
  const int activation = GENERATE(range(0, 5));
  const auto loss = GENERATE(kd::loss::l1, kd::loss::huber, kd::loss::bce, kd::loss::cross_entropy);
  kd::detail::simd::for_each_instruction_set([&](const std::string&) {
    const kd::Model model =
        kd::mlp({.inputs = 1, .hidden = {3}, .outputs = 2, .activation = static_cast<kd::Activation>(activation)});
    kd::Sgd optimizer(model.parameters());
    kd::Engine trainer(kd::supervised_step(model, optimizer, loss, {.path = kd::StepPath::fused}));
    trainer.run(std::vector{
        std::pair(floats({NAN}).view({1, 1}), loss == kd::loss::cross_entropy ? labels({0}) : at::zeros({1, 2}))});
    CHECK(trainer.output()["loss"].isnan().item<bool>());
  });
}

}  // namespace test

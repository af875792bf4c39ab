// On the simulated device the kernels run on the host. Where there is a GPU, they run on it too.
#include <random>

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

#include "support/all_handlers.hpp"
#include "support/fused.hpp"

namespace test {
namespace {

struct DenseCase {
  kd::MlpOptions shape;
  int64_t batch_size;
  kd::LossFunction loss;
  kd::Dataset data;
};

// Odd widths, and in turn: layers too wide for shared memory, more layers than one launch takes, many outputs, a batch
// of one, a large batch, and bytes as input.
DenseCase dense_case(unsigned seed) {
  std::mt19937 random(seed);
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(random() % most) + 1; };
  const auto width = [&](int64_t most) { return seed % 2 == 0 ? up_to(most) : 4 * up_to(most / 4); };
  DenseCase each{{width(70), {}, 1 + up_to(9), static_cast<kd::Activation>(seed / 5 % 5)}, up_to(200), {}, {}};
  for (int64_t depth = seed % 4; depth > 0; --depth) each.shape.hidden.push_back(width(90));
  if (seed % 7 == 1) each.shape.hidden = {160 + width(20), 160 + width(20), width(40)};
  if (seed % 7 == 2) each.shape.hidden.assign(18, 8 + width(12));
  if (seed % 7 == 3) each.shape.outputs = 64 + width(40);
  if (seed % 7 == 4) each.batch_size = 1;
  if (seed % 7 == 5) each.batch_size = 500 + up_to(2000);
  const int64_t rows = each.batch_size + up_to(each.batch_size);
  std::tie(each.loss, each.data) = random_task(seed, each.shape, rows, /*has_bytes=*/seed % 3 == 0);
  return each;
}

std::vector<at::Tensor> on_host(std::vector<at::Tensor> tensors) {
  for (at::Tensor& tensor : tensors) tensor = tensor.detach().cpu();
  return tensors;
}

kd::Model smooth_mlp(at::Device device, int64_t width, int64_t outputs = 1, double dropout = 0) {
  at::manual_seed(5);
  const kd::Model model = kd::mlp({.inputs = 3,
                                   .hidden = {width, width},
                                   .outputs = outputs,
                                   .activation = kd::Activation::tanh,
                                   .dropout = dropout});
  model.to(device);
  return model;
}

}  // namespace

TEST_CASE("a fused step on a device has float64 autograd's gradients, over odd shapes", "[fused_cuda]") {
  const at::Device device = accelerator();
  const unsigned seed = GENERATE(range(0U, 50U));
  const DenseCase each = dense_case(seed);
  at::manual_seed(seed);
  const kd::Model reference = kd::mlp(each.shape);
  reference.module()->to(at::kDouble);
  kd::Adam reference_optimizer(reference.parameters());
  const kd::Model model = kd::mlp(each.shape);
  model.to(device);
  kd::Sgd optimizer(model.parameters());
  kd::Engine fused(kd::supervised_step(model, optimizer, each.loss, {.path = kd::StepPath::fused}));
  int compared = 0;
  fused.on(kd::iteration_started, [&] { model.tensors().copy_from(reference.tensors()); });
  fused.on(kd::iteration_completed, [&] {
    CAPTURE(seed, compared);
    const at::Tensor target = fused.batch()["target"].cpu();
    reference_optimizer.zero_grad();
    const at::Tensor prediction = reference(fused.batch()["input"].cpu().to(at::kDouble));
    const at::Tensor loss = each.loss(prediction, target);
    loss.backward();
    REQUIRE(fused.step_report().path == kd::StepPath::fused);
    REQUIRE(relative_error({fused.output()["loss"].cpu()}, {loss}) < 1e-5);
    REQUIRE(relative_error({fused.output()["prediction"].cpu()}, {prediction}) < 1e-4);
    REQUIRE(fused.output()["target"].cpu().equal(target));
    const std::vector<at::Tensor> actual = on_host(optimizer.gradients());
    const std::vector<at::Tensor> expected = reference_optimizer.gradients();
    // Each by itself, or the first layers' small gradients would go unseen. Rounding may rarely cross a kink.
    const auto agrees = [](const at::Tensor& a, const at::Tensor& b) {
      return a.sub(b).norm().le(b.norm() * 1e-4 + 1e-7).item<bool>();
    };
    compared += std::ranges::equal(actual, expected, agrees) ? 1 : 0;
    reference_optimizer.step();
  });
  // Each epoch has a whole batch and then mostly a short one. From the fourth on, they are replayed.
  fused.run(kd::Loader(each.data, {.batch_size = each.batch_size, .shuffle = true, .device = device}), {.epochs = 5});
  CAPTURE(seed);
  CHECK(compared >= (each.shape.activation == kd::Activation::relu || seed % 5 == 1 ? 9 : 10));
}

TEST_CASE(
    "a fused run on a device stays with autograd, for every optimizer, with a schedule, clipping and accumulation",
    "[fused_cuda]") {
  const at::Device device = accelerator();
  const int64_t width = GENERATE(21, 172);
  const auto options = GENERATE(kd::SupervisedOptions(), kd::SupervisedOptions{.accumulate = 3, .clip_norm = 0.5});
  for (const auto& [name, make_optimizer] : all_optimizers()) {
    const auto changes = [&, make = make_optimizer](at::Device where, kd::StepPath path) {
      const kd::Model model = smooth_mlp(where, width);
      const kd::StateDict start = model.save().on_host();
      kd::SupervisedOptions own = options;
      own.path = path;
      const kd::OptimizerRef optimizer = make(model.parameters());
      kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse, own),
                         {.check_sync = kd::SyncCheckOptions{kd::OnStall::raise, where}});
      trainer.attach(kd::Schedule(optimizer, kd::schedule::Cosine()));
      trainer.run(kd::Loader(kd::synthetic({.rows = 150}), {.batch_size = 20, .shuffle = true, .device = where}),
                  {.iterations = 40});
      CHECK(trainer.step_report().path == path);
      std::vector<at::Tensor> differences;
      for (const auto& [key, tensor] : model.tensors())
        differences.push_back(tensor.detach().cpu() - start.tensor(key));
      return differences;
    };
    CAPTURE(name, width, options.accumulate);
    CHECK(relative_error(changes(device, kd::StepPath::fused), changes(at::kCPU, kd::StepPath::eager)) < 1e-3);
  }
}

TEST_CASE("with dropout, LayerNorm and missing biases in any order, a fused run on a device stays with autograd",
          "[fused_cuda]") {
  namespace nn = torch::nn;
  const at::Device device = accelerator();
  const int64_t width = GENERATE(21, 172);
  const int64_t accumulate = GENERATE(1, 3);
  const int layout = GENERATE(0, 1, 2);
  const auto make_model = [&]() -> kd::Model {
    const nn::LayerNormOptions norm({width});
    if (layout == 0) return smooth_mlp(device, width, 1, 0.3);
    if (layout == 1) {
      return nn::Sequential(nn::Linear(3, width), nn::LayerNorm(norm), nn::SiLU(), nn::Dropout(0.2),
                            nn::Linear(nn::LinearOptions(width, width).bias(false)), nn::Tanh(),
                            nn::LayerNorm(nn::LayerNormOptions(norm).elementwise_affine(false)), nn::Linear(width, 1));
    }
    return nn::Sequential(nn::Linear(3, width), nn::Dropout(0.5), nn::SiLU(), nn::Tanh(), nn::Linear(width, width),
                          nn::GELU(), nn::Dropout(0.1), nn::LayerNorm(norm), nn::Sigmoid(),
                          nn::Linear(nn::LinearOptions(width, 1).bias(false)));
  };
  const auto changes_with = [&](kd::StepPath path) {
    at::manual_seed(1);
    const kd::Model model = make_model();
    const kd::StateDict start = model.save().on_host();
    model.to(device);
    kd::Sgd optimizer(model.parameters(), {.lr = 0.002, .momentum = 0.5});
    kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse, {.accumulate = accumulate, .path = path}));
    trainer.run(kd::Loader(kd::synthetic({.rows = 500}), {.batch_size = 30, .shuffle = true, .device = device}),
                {.iterations = 24});
    CHECK(trainer.step_report().path == path);
    std::vector<at::Tensor> changes;
    for (const auto& [name, tensor] : model.tensors()) changes.push_back(tensor.detach().cpu() - start.tensor(name));
    return changes;
  };
  const auto expected = changes_with(kd::StepPath::eager);
  const auto actual = changes_with(kd::StepPath::fused);
  for (size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(width, accumulate, layout, i);
    // The changes are small beside the weights, whose rounding they include.
    CHECK(relative_error({actual[i]}, {expected[i]}) < 1e-2);
  }
  CHECK(relative_error(actual, expected) < 1e-3);
}

TEST_CASE("a fused step on a device repeats, and resumes from any iteration, bit for bit", "[fused_cuda]") {
  const at::Device device = accelerator();
  const int64_t width = GENERATE(24, 172);
  const int64_t accumulate = GENERATE(1, 3);
  const auto trained = [&](kd::StateDict& state, int64_t saved_at, kd::Placement placement) {
    const kd::Model model = smooth_mlp(device, width, 4, 0.1);
    kd::Adam optimizer(model.parameters());
    kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy, {.accumulate = accumulate}));
    if (!state.empty()) trainer.load(state);
    trainer.on(kd::iteration_completed.once(saved_at), [&] { state = trainer.save(); });
    trainer.run(kd::Loader(kd::synthetic({.rows = 200, .classes = 4}),
                           {.batch_size = 24, .shuffle = true, .device = device, .placement = placement}),
                {.epochs = 2});
    CHECK(trainer.step_report().path == kd::StepPath::fused);
    return model.save().on_host();
  };
  kd::StateDict unused;
  const kd::StateDict unbroken = trained(unused, 1, kd::Placement::resident);
  for (const int64_t saved_at : {5, 8, 16}) {
    kd::StateDict state;
    CHECK(identical(trained(state, saved_at, kd::Placement::streamed).tensors(), unbroken.tensors()));
    CHECK(identical(trained(state, saved_at, kd::Placement::resident).tensors(), unbroken.tensors()));
  }
}

TEST_CASE("a fused step on a device leaves out ignored labels, in a window too", "[fused_cuda]") {
  const at::Device device = accelerator();
  const int64_t accumulate = GENERATE(1, 3);
  const at::Tensor target = at::randint(3, {80}, seeded(0), at::kLong);
  target.masked_fill_(target.eq(2), -100).slice(0, 20, 24).fill_(-100);
  const kd::Dataset data{{"input", at::randn({80, 3}, seeded(1))}, {"target", target}};
  const auto results = [&](at::Device where, kd::StepPath path) {
    const kd::Model model = smooth_mlp(where, 5, 2);
    kd::Sgd optimizer(model.parameters(), {.lr = 0.2});
    kd::Engine trainer(
        kd::supervised_step(model, optimizer, kd::loss::cross_entropy, {.accumulate = accumulate, .path = path}));
    trainer.add_metric("loss", kd::Average("loss"));
    trainer.run(kd::Loader(data, {.batch_size = 4, .device = where}), {.epochs = 2});
    return std::pair(trainer.metric("loss").number(), on_host(tensors_of(model)));
  };
  const auto expected = results(at::kCPU, kd::StepPath::eager);
  const auto actual = results(device, kd::StepPath::fused);
  CHECK(actual.first == Approx(expected.first).margin(1e-5));
  CHECK(relative_error(actual.second, expected.second) < 1e-5);
}

TEST_CASE("a label that is no class is an error on a device, in the first batch, a replayed one or the last",
          "[fused_cuda]") {
  const at::Device device = accelerator();
  const at::Tensor target = at::zeros({40}, at::kLong);
  target[GENERATE(0, 25, 39)].fill_(GENERATE(2, -1));
  const kd::Model model = smooth_mlp(device, 5, 2);
  kd::Sgd optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy));
  kd::Loader loader({{"input", at::ones({40, 3})}, {"target", target}}, {.batch_size = 4, .device = device});
  CHECK_THROWS_WITH(trainer.run(loader), has("a label is out of range") && has("2 classes"));
  for (const at::Tensor& weights : on_host(tensors_of(model))) CHECK(weights.isfinite().all().item<bool>());
}

TEST_CASE("on a device, auto takes the fused step by shape, and leaves to a graph what it cannot take",
          "[fused_cuda]") {
  const at::Device device = accelerator();
  const auto path_for = [&](int64_t width, int64_t batch_size, const std::function<void(const kd::Model&)>& change) {
    const kd::Model model = smooth_mlp(device, width);
    kd::Sgd optimizer(model.parameters());
    kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse));
    trainer.on(kd::iteration_completed.once(6), [&] { change(model); });
    const CapturedWarnings warnings;
    trainer.run(kd::Loader(kd::synthetic({.rows = batch_size}), {.batch_size = batch_size, .device = device}),
                {.epochs = 12});
    CHECK(warnings.text.empty());
    return trainer.step_report().path;
  };
  const auto unchanged = [](const kd::Model&) {};
  CHECK(path_for(8, 64, unchanged) == kd::StepPath::fused);
  CHECK(path_for(8, 10'000, unchanged) == kd::StepPath::graph);
  CHECK(path_for(1100, 2, unchanged) == kd::StepPath::graph);
  CHECK(path_for(8, 64, [](const kd::Model& model) { model.parameters()["0.weight"].requires_grad_(false); }) ==
        kd::StepPath::graph);
}

TEST_CASE("batches that the fused step never takes are replayed as a graph", "[fused_cuda]") {
  const at::Device device = accelerator();
  const kd::Model model = smooth_mlp(device, 4, 2);
  kd::Sgd optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy));
  const CapturedWarnings warnings;
  const kd::Dataset probabilities{{"input", at::ones({20, 3})}, {"target", at::full({20, 2}, 0.5)}};
  trainer.run(kd::Loader(probabilities, {.batch_size = 2, .device = device}));
  CHECK(trainer.step_report().path == kd::StepPath::graph);
  CHECK(warnings.text.empty());
}

TEST_CASE("the check of the first batch accepts a model that fits exactly", "[fused_cuda]") {
  const at::Device device = accelerator();
  at::manual_seed(0);
  const kd::Model model = kd::mlp({.inputs = 30, .hidden = {}, .outputs = 1});
  const at::Tensor input = at::randn({64, 30});
  const kd::Dataset data{{"input", input}, {"target", model(input)}};
  model.to(device);
  kd::Sgd optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse));
  trainer.run(kd::Loader(data, {.device = device}));
  CHECK(trainer.step_report().path == kd::StepPath::fused);
}

TEST_CASE("the check of the first batch computes in full float32, and leaves TF32 on", "[fused_cuda]") {
  const at::Device device = accelerator();
  at::manual_seed(0);
  // Each row of weights sums to 0, so the inputs' offset cancels, but TF32's rounding of it would not.
  const kd::Model model = kd::mlp({.inputs = 64, .hidden = {64}, .outputs = 8, .activation = kd::Activation::tanh});
  const at::Tensor first = model.parameters()["0.weight"].detach();
  first.sub_(first.mean(1, /*keepdim=*/true));
  model.to(device);
  kd::Sgd optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse));

  constexpr static auto uses_tf32 = [] {
    return at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL) ==
           at::Float32Precision::TF32;
  };
  static std::vector<bool> products;
  products.clear();
  const auto callback = at::addThreadLocalCallback(
      at::RecordFunctionCallback([](const at::RecordFunction& op) -> std::unique_ptr<at::ObserverContext> {
        const std::string_view name = op.name();
        if (name == "aten::addmm" || name == "aten::mm") products.push_back(uses_tf32());
        return nullptr;
      }));
  const auto restore = c10::make_scope_exit([&] {
    at::removeCallback(callback);
    at::globalContext().setAllowTF32CuBLAS(false);
  });
  at::globalContext().setAllowTF32CuBLAS(true);
  trainer.run(kd::Loader({{"input", at::randn({128, 64}).add(100)}, {"target", at::randn({128, 8})}},
                         {.batch_size = 128, .device = device}));
  CHECK(trainer.step_report().path == kd::StepPath::fused);
  CHECK_FALSE(products.empty());
  CHECK(std::ranges::count(products, true) == 0);
  CHECK(uses_tf32());
}

TEST_CASE("a fused step on a device does not hide a NaN", "[fused_cuda]") {
  const at::Device device = accelerator();
  const int activation = GENERATE(range(0, 5));
  const auto loss = GENERATE(kd::loss::l1, kd::loss::huber, kd::loss::bce, kd::loss::cross_entropy);
  const kd::Model model =
      kd::mlp({.inputs = 1, .hidden = {3}, .outputs = 2, .activation = static_cast<kd::Activation>(activation)});
  model.to(device);
  kd::Sgd optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, loss, {.path = kd::StepPath::fused}));
  const at::Tensor target = loss == kd::loss::cross_entropy ? labels({0}) : at::zeros({1, 2});
  trainer.run(std::vector{std::pair(floats({NAN}).view({1, 1}).to(device), target.to(device))});
  CHECK(trainer.step_report().path == kd::StepPath::fused);
  CHECK(trainer.output()["loss"].isnan().item<bool>());
}

}  // namespace test

// What is particular to replay on the CPU. every_device_test.cpp has what all devices share.
#include <torch/library.h>
#include <torch/nn/modules/rnn.h>

#include "support/common.hpp"

namespace test {
namespace {

using Change = std::function<at::Tensor(const at::Tensor&)>;

// SGD at a rate of 1 on one weight, whose gradient is the batch's number, from 1 to 10.
struct CountedStep {
  CountedStep(const kd::CaptureOptions& options, const Change& change)
      : engine(kd::CapturedStep(
            [this, change](const kd::Batch& batch) -> kd::Output {
              ++calls;
              const at::Tensor loss = change(batch["input"].mul(w)).mean();
              update(loss);
              return {{"loss", loss}};
            },
            options)) {
    engine.attach(update);
    for (int i = 1; i <= 10; ++i) data.push_back(at::full({2}, i, at::kFloat));
  }

  at::Tensor w = parameter({0});
  kd::Sgd optimizer{{{"w", w}}, {.lr = 1}};
  kd::Update update{optimizer};
  std::vector<at::Tensor> data;
  int calls = 0;
  kd::Engine engine;
};

at::Tensor with_hidden_state(const at::Tensor& x) {
  static const torch::Library library = [] {
    torch::Library made(torch::Library::DEF, "replay_test", std::nullopt, __FILE__, __LINE__);
    made.def("zeros(Tensor x) -> Tensor");
    made.impl("zeros", c10::DispatchKey::CPU, [](const at::Tensor& like) { return at::zeros_like(like); });
    return made;
  }();
  const auto zeros = c10::Dispatcher::singleton().findSchemaOrThrow("replay_test::zeros", "");
  return x + zeros.typed<at::Tensor(const at::Tensor&)>().call(x.detach());
}

kd::NamedTensors trained(const std::function<kd::Model()>& make_model, const kd::Dataset& data,
                         const kd::LossFunction& loss, kd::SupervisedOptions options, kd::StepPath path) {
  at::manual_seed(0);
  const kd::Model model = make_model();
  kd::Adam optimizer(model.parameters());
  options.path = path;
  kd::Engine trainer(kd::supervised_step(model, optimizer, loss, options));
  trainer.run(kd::Loader(data, {.batch_size = 8, .shuffle = true}), {.epochs = 3});
  CHECK(trainer.step_report().path == path);
  return model.tensors();
}

bool replays_exactly(const std::function<kd::Model()>& make_model, const kd::Dataset& data,
                     const kd::LossFunction& loss, const kd::SupervisedOptions& options = {}) {
  return identical(trained(make_model, data, loss, options, kd::StepPath::graph),
                   trained(make_model, data, loss, options, kd::StepPath::eager));
}

}  // namespace

TEST_CASE("a user's step is replayed on the CPU, unless that is turned off", "[replay]") {
  const bool on_cpu = GENERATE(false, true);
  const CapturedWarnings warnings;
  CountedStep step(on_cpu ? kd::CaptureOptions() : kd::CaptureOptions{.on_cpu = false}, std::identity());
  Numbers gradients;
  step.engine.on(kd::iteration_completed, [&] { gradients.push_back(step.w.grad().item<double>()); });
  step.engine.run(step.data);
  CHECK(gradients == Numbers{1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  CHECK(step.update.count() == 10);
  CHECK(step.calls == (on_cpu ? 3 : 10));
  CHECK(step.engine.step_report().path == (on_cpu ? kd::StepPath::graph : kd::StepPath::eager));
  CHECK(warnings.text.empty());
}

TEST_CASE("a step that cannot be replayed on the CPU runs as it is, with a reason that names the operator",
          "[replay]") {
  int count = 0;
  at::Tensor carried = at::zeros({});
  kd::Average own_metric("value");
  const std::vector<std::pair<Change, std::string>> cases{
      {[](const at::Tensor& x) { return x.sum().item<double>() > 1e9 ? x.neg() : x; }, "aten::item reads a value"},
      {[](const at::Tensor& x) { return x.index({x < 1}); }, "aten::index gives a shape that depends on the data"},
      {[](const at::Tensor& x) { return x + x.nonzero().sum(); }, "aten::nonzero gives a shape"},
      {with_hidden_state, "replay_test::zeros is not one of LibTorch's operators"},
      {[&](const at::Tensor& x) { return x + ++count; }, "gives aten::add changes"},
      {[&](const at::Tensor& x) { return x + at::tensor(Numbers{0.5 * ++count}, at::kFloat); },
       "changes from step to step"},
      {[&](const at::Tensor& x) { return x + (carried = at::minimum(carried, x.detach().max() + 1e9)); },
       "gives aten::minimum changes"},
      {[&](const at::Tensor& x) { return ++count % 2 == 0 ? x : x.clone(); }, "operators change"},
      {[](const at::Tensor& x) {
         const at::Tensor offset = at::zeros({1});
         *offset.data_ptr<float>() = 1;
         return x + offset;
       },
       "writes through a pointer"},
      {[](const at::Tensor& x) { return x + at::randn({2}, seeded(1)); }, "seeds a random generator"},
      {[&](const at::Tensor& x) { return own_metric.update({{"value", x.detach()}}), x; },
       "updates a metric by itself"},
  };
  const auto& [change, reason] = cases.at(GENERATE(range(0, 11)));
  const CapturedWarnings warnings;
  CountedStep step({}, change);
  step.engine.run(step.data);
  CHECK(step.w.item<double>() == -55);
  CHECK(step.calls == 10);
  CHECK_THAT(step.engine.step_report().reason, has(reason));
  CHECK_THAT(warnings.text, has(reason));

  CountedStep insisting({.required = true}, change);
  CHECK_THROWS_WITH(insisting.engine.run(insisting.data), has(reason));
}

TEST_CASE("an operator's error comes out of a replay as it does out of the eager step", "[replay]") {
  const at::Tensor table = at::zeros({8});
  const at::Tensor index = labels({0});
  CountedStep step({.required = true}, [&](const at::Tensor& x) { return x + table.index_select(0, index); });
  step.engine.on(kd::iteration_completed.once(6), [&] { index.fill_(8); });
  CHECK_THROWS_WITH(step.engine.run(step.data), has("out of range"));
  CHECK(step.w.item<double>() == -21);
  CHECK(at::GradMode::is_enabled());
}

TEST_CASE("an mlp with dropout and accumulation ends with equal weights, replayed or eager", "[replay]") {
  const auto precision = GENERATE(kd::Precision::float32, kd::Precision::bfloat16, kd::Precision::float16);
  const auto make_model = [] { return kd::mlp({.inputs = 3, .hidden = {9, 9}, .outputs = 4, .dropout = 0.2}); };
  CHECK(replays_exactly(make_model, kd::synthetic({.rows = 125, .classes = 4}), kd::loss::cross_entropy,
                        {.accumulate = 3, .precision = precision}));
}

TEST_CASE("the bundled cnn and an LSTM end with equal weights, replayed or eager", "[replay]") {
  const at::Tensor target = at::randint(2, {61}, seeded(0), at::kLong);
  // Its first activations are too large for the workspace.
  CHECK(
      replays_exactly([] { return kd::cnn({.image = {1, 24, 24}, .channels = {16, 3}, .hidden = {5}, .outputs = 2}); },
                      {{"input", at::randn({61, 1, 24, 24}, seeded(1))}, {"target", target}}, kd::loss::cross_entropy));
  const auto make_lstm = [] {
    torch::nn::LSTM lstm(torch::nn::LSTMOptions(3, 2).batch_first(true));
    return kd::Model([lstm](const kd::Batch& batch) mutable { return std::get<0>(lstm(batch["input"])).select(1, -1); },
                     lstm.ptr());
  };
  CHECK(replays_exactly(make_lstm, {{"input", at::randn({61, 5, 3}, seeded(1))}, {"target", target}},
                        kd::loss::cross_entropy));
}

TEST_CASE("a resumed run keeps the path that it began with, unless another is named", "[replay]") {
  const auto path_after = [](kd::StepPath named, kd::StateDict& state) {
    const kd::Model model = kd::mlp({.inputs = 3, .hidden = {4}, .outputs = 1});
    kd::Sgd optimizer(model.parameters());
    kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse, {.path = named}));
    if (!state.empty()) trainer.load(state);
    trainer.run(kd::Loader(kd::synthetic({.rows = 40}), {.batch_size = 4}), {.epochs = trainer.epoch() + 1});
    state = trainer.save();
    return trainer.step_report().path;
  };
  const auto first = GENERATE(kd::StepPath::eager, kd::StepPath::graph);
  kd::StateDict state;
  CHECK(path_after(first, state) == first);
  CHECK(path_after(kd::StepPath::automatic, state) == first);
  CHECK(path_after(kd::StepPath::fused, state) == kd::StepPath::fused);
}

TEST_CASE("auto stops replaying a bundled model once a handler gives it a gradient hook", "[replay]") {
  const kd::Model model = kd::mlp({.inputs = 3, .hidden = {4}, .outputs = 1});
  model.parameters()["0.bias"].requires_grad_(false);
  kd::Sgd optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse));
  int calls = 0;
  trainer.on(kd::iteration_completed.once(8), [&] {
    CHECK(trainer.step_report().path == kd::StepPath::graph);
    static_cast<void>(model.parameters()["0.weight"].register_hook([&](const at::Tensor&) { ++calls; }));
  });
  trainer.run(kd::Loader(kd::synthetic({.rows = 80}), {.batch_size = 4}));
  CHECK(calls == 12);
}

TEST_CASE("a run in which no shape of batch comes twice in an epoch is told that it is not replayed", "[replay]") {
  const CapturedWarnings warnings;
  CountedStep step({}, std::identity());
  step.engine.run(std::vector{at::ones({3}), at::ones({2})}, {.epochs = 5});
  CHECK(step.calls == 10);
  CHECK(step.engine.step_report().path == kd::StepPath::eager);
  CHECK_THAT(warnings.text, has("no kind comes twice"));
}

TEST_CASE("with no fused step, auto replays a bundled model, but never a user's code", "[replay]") {
  const auto path_with = [](const kd::LossFunction& loss) {
    const kd::Model model = kd::mlp({.inputs = 3, .hidden = {4}, .outputs = 1});
    model.parameters()["0.bias"].requires_grad_(false);
    kd::Sgd optimizer(model.parameters());
    kd::Engine trainer(kd::supervised_step(model, optimizer, loss));
    trainer.run(kd::Loader(kd::synthetic({.rows = 40}), {.batch_size = 4}));
    return trainer.step_report().path;
  };
  CHECK(path_with(kd::loss::mse) == kd::StepPath::graph);
  CHECK(path_with([](const auto& p, const auto& t) { return kd::loss::mse(p, t); }) == kd::StepPath::eager);
}

}  // namespace test

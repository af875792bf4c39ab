#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/frontend/resolver.h>
#include <torch/csrc/jit/passes/freeze_module.h>

#include <kindling/models/freeze.hpp>
#include <kindling/models/resnet.hpp>
#include <kindling/models/torchscript.hpp>

#include "support/common.hpp"

namespace test {
namespace {

// Trains for six batches, and checks that the step took that path and never made the host wait.
void train_on_simulated_device(const kd::Model& model, const at::Tensor& input, const at::Tensor& target, double lr,
                               kd::StepPath path = kd::StepPath::graph, kd::StepPath asked = kd::StepPath::automatic) {
  const at::Device device = kd::choose_device("auto");
  REQUIRE(!device.is_cpu());
  model.to(device);
  kd::Sgd optimizer(model.parameters(), {.lr = lr});
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::mse, {.path = asked}),
                     {.check_sync = kd::SyncCheckOptions{.device = device}});
  trainer.run(kd::Loader(kd::Dataset({{"input", input}, {"target", target}}), {.batch_size = 2, .device = device}),
              asked == kd::StepPath::graph ? kd::Limits{.epoch_length = 6} : kd::Limits{.epochs = 6});
  INFO(trainer.step_report().reason);
  CHECK(trainer.step_report().path == path);
  CHECK(trainer.syncs().unexpected == 0);
}

}  // namespace

TEST_CASE("an exported model takes its constants and the devices in its graph along, and trains as a graph", "[sim]") {
  const kd::Model model = kd::exported(KINDLING_FIXTURES "/exported/mlp.pt2");
  const at::Tensor before = model.tensors()["first.weight"].detach().clone();
  train_on_simulated_device(model, at::randn({2, 4}, seeded(0)), at::ones({2, 3}), 0.1);
  CHECK(model.tensors()["norm.num_batches_tracked"].item<int64_t>() == 6);
  CHECK_FALSE(model.tensors()["again.weight"].cpu().equal(before));
}

TEST_CASE("batches of varying length are replayed on a device, resident or streamed", "[sim]") {
  const at::Device device = kd::choose_device("auto");
  const kd::Placement placement = GENERATE(kd::Placement::resident, kd::Placement::streamed);
  const at::Tensor ids = at::randint(16, {96, 24}, seeded(0), at::kLong);
  const at::Tensor mask = at::arange(24).lt(at::arange(96).remainder(24).add(1).unsqueeze(1));
  const kd::Dataset data{{"tokens", ids}, {"attention_mask", mask}, {"target", ids.remainder(2).where(mask, -100)}};
  const auto trained_on = [&](at::Device place) {
    const kd::Model tagger = kd::exported(KINDLING_FIXTURES "/exported/tagger.pt2");
    tagger.to(place);
    const auto path = place.is_cpu() ? kd::StepPath::eager : kd::StepPath::graph;
    const auto loss = [](const at::Tensor& scores, const at::Tensor& target) {
      return kd::loss::cross_entropy(scores.movedim(2, 1), target);
    };
    kd::Sgd optimizer(tagger.parameters(), {.lr = 0.5});
    kd::Engine trainer(kd::supervised_step(tagger, optimizer, loss, {.path = path}),
                       {.check_sync = kd::SyncCheckOptions{.device = place}});
    trainer.run(
        kd::Loader(
            data,
            {.batch_size = 4, .shuffle = true, .device = place, .placement = placement, .mask = "attention_mask"}),
        {.epochs = 2});
    CHECK(trainer.step_report().path == path);
    CHECK(trainer.syncs().unexpected == 0);
    return tagger.tensors()["head.weight"].detach().cpu();
  };
  CHECK(trained_on(device).allclose(trained_on(at::kCPU), 1e-4, 1e-5));
}

TEST_CASE("a script moves to a device with all its tensors, and trains there as a graph if asked to", "[sim]") {
  const TemporaryFolder folder;
  torch::jit::Module script("Scale");
  script.register_parameter("weight", parameter({0}), /*is_buffer=*/false);
  script.register_buffer("calls", floats({0}));
  script.register_attribute("offset", c10::TensorType::get(), floats({1}));
  script.define("def forward(self, x):\n  self.calls = self.calls + 1\n  return x * self.weight + self.offset\n");
  script.save((folder / "scale.pt").string());

  const kd::Model model = kd::torchscript(folder / "scale.pt");
  const bool is_asked = GENERATE(false, true);
  const CapturedWarnings warnings;
  train_on_simulated_device(model, at::ones({2, 1}), at::full({2, 1}, 2.0), 0.25,
                            is_asked ? kd::StepPath::graph : kd::StepPath::eager,
                            is_asked ? kd::StepPath::graph : kd::StepPath::automatic);
  // Each step halves the weight's distance from 1.
  CHECK(numbers_in(model.tensors()["weight"]) == Numbers{63.0 / 64});
  CHECK(numbers_in(model.tensors()["calls"]) == Numbers{6});
}

TEST_CASE("a traced script's constants move to a device, but not those of its arithmetic on sizes", "[sim]") {
  const TemporaryFolder folder;
  torch::jit::Module script("Traced");
  script.register_parameter("weight", parameter({0}), /*is_buffer=*/false);
  script.register_attribute("offset", c10::TensorType::get(), floats({1}));
  script.register_attribute("one", c10::TensorType::get(), at::ones({}, at::kLong));
  struct KnowsPrim final : torch::jit::NativeResolver {
    std::shared_ptr<torch::jit::SugaredValue> resolveValue(const std::string& name,
                                                           torch::jit::GraphFunction& /*function*/,
                                                           const torch::jit::SourceRange& /*place*/) override {
      return name == "prim" ? std::make_shared<torch::jit::BuiltinModule>("prim") : nullptr;
    }
  };
  // As tracing records `x.size(0)` and `x.size(0) * 1`. The second is work on the host, which no graph can hold.
  const bool computes_size = GENERATE(false, true);
  script.define(c10::str("def forward(self, x):\n  rows = ",
                         computes_size ? "int(prim.NumToTensor(x.size(0)) * self.one)" : "x.size(0)",
                         "\n  return (x * self.weight + self.offset).view(rows, 1) * self.one\n"),
                std::make_shared<KnowsPrim>());
  script.register_attribute("training", c10::BoolType::get(), false);
  torch::jit::freeze_module(script, {"weight"}).save((folder / "traced.pt").string());

  const kd::Model model = kd::torchscript(folder / "traced.pt");
  const CapturedWarnings warnings;
  train_on_simulated_device(model, at::ones({2, 1}), at::full({2, 1}, 2.0), 0.25,
                            computes_size ? kd::StepPath::eager : kd::StepPath::graph,
                            computes_size ? kd::StepPath::automatic : kd::StepPath::graph);
  CHECK(numbers_in(model.tensors()["weight"]) == Numbers{63.0 / 64});
}

TEST_CASE("a partly frozen resnet trains on a device as a graph", "[sim]") {
  const kd::Model model = kd::resnet({.outputs = 1});
  kd::freeze(model, {"layer2", "layer3", "layer4"});
  train_on_simulated_device(model, at::randn({2, 3, 8, 8}, seeded(0)), at::ones({2, 1}), 1e-6);
  CHECK(numbers_in(model.tensors()["bn1.num_batches_tracked"]) == Numbers{6});
  CHECK(numbers_in(model.tensors()["layer2.0.bn1.num_batches_tracked"]) == Numbers{0});
}

}  // namespace test

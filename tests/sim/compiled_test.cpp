// Generated code cannot run on the simulated device, so autograd stands in for it. tests/python has the real thing.
#include <torch/csrc/autograd/autograd.h>
#include <torch/nn/module.h>

#include <kindling/engine/step/detail/compiled_passes.hpp>

#include "sim/sim.hpp"
#include "support/all_handlers.hpp"

namespace test {
namespace {

struct Tiny : torch::nn::Module, kd::detail::FixedForward, kd::detail::MayBeCompiled {
  [[nodiscard]] at::Tensor forward(const at::Tensor& x) const {
    seen.add_(x.size(0));
    return x.mm(weight).tanh();
  }

  at::Tensor weight = register_parameter("weight", at::randn({2, 4}, seeded(0)));
  at::Tensor seen = register_buffer("seen", at::zeros({}));
};

struct TinyPasses final : kd::detail::CompiledPasses {
  TinyPasses(const Tiny& own, double own_factor) : model(own), factor(own_factor) {}

  [[nodiscard]] bool applies() const override { return true; }
  [[nodiscard]] std::optional<std::string> unmet_condition(const kd::Batch& batch) const override {
    return batch.size() > 1 ? std::nullopt : std::optional("two rows");
  }
  [[nodiscard]] std::vector<at::Tensor> parameters() const override { return {model.weight}; }
  [[nodiscard]] std::vector<at::Tensor> state() const override { return {model.seen}; }
  [[nodiscard]] std::vector<at::Tensor> gradients(const kd::Batch& batch, Objective objective) override {
    ++calls;
    const at::Tensor loss = objective({{"prediction", model.forward(batch["input"])}});
    const at::Tensor gradient = torch::autograd::grad({loss}, parameters()).front();
    const at::DisableRecordFunctionGuard as_generated_code;
    return {gradient.mul(factor)};
  }

  const Tiny& model;
  double factor;
  int calls = 0;
};

}  // namespace

TEST_CASE("on a device, a compiled step is checked once and then replayed with its update and metrics", "[sim]") {
  const at::Device device = accelerator();
  const double factor = GENERATE(1.0, -1.0);
  const CapturedWarnings warnings;
  const auto trained = [&](bool is_compiled) {
    const auto module = std::make_shared<Tiny>();
    const kd::Model model = module;
    model.to(device);
    const auto passes = std::make_shared<TinyPasses>(*module, factor);
    if (is_compiled) module->compiled_passes = passes;
    kd::Adam optimizer(model.parameters());
    kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy,
                                           {.accumulate = 2, .clip_norm = 0.1, .precision = kd::Precision::float16}),
                       {.check_sync = kd::SyncCheckOptions{kd::OnStall::raise, device}});
    trainer.add_metric("accuracy", kd::Accuracy());
    Ints launches;
    trainer.on(kd::iteration_completed, [&] { launches.push_back(sim::counters().kernels); });
    trainer.run(kd::Loader(FullRun::make_data(81), {.batch_size = 4, .device = device}), {.epochs = 2});
    CHECK(launches[15] - launches[14] == 2);
    const bool is_used = is_compiled && factor == 1;
    CHECK(trainer.step_report().path == (is_used ? kd::StepPath::compiled : kd::StepPath::graph));
    // The check, and for each of a window's two batches three to warm up and one to record.
    if (is_compiled) CHECK(passes->calls == (is_used ? 9 : 1));
    return model.tensors();
  };
  const kd::NamedTensors compiled = trained(true);
  CHECK(identical(compiled, trained(false)));
  CHECK(numbers_in(compiled["seen"]) == Numbers{162});
  CHECK(warnings.text.empty() == (factor == 1));
  if (factor != 1)
    CHECK_THAT(warnings.text, has("the compiled step is wrong on sim:0") && has("gradient of shape [2, 4]"));
}

}  // namespace test

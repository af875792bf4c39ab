// What one step of a large model costs a device, under mixed precision.
#include <torch/csrc/autograd/autograd.h>
#include <torch/nn/modules/container/modulelist.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

#include <kindling/models/resnet.hpp>

#include "sim/sim.hpp"
#include "support/all_handlers.hpp"

namespace test {
namespace {

namespace nn = torch::nn;

// MiniLM's six layers, with a small vocabulary.
struct Encoder : nn::Module {
  static constexpr int64_t width = 384;

  Encoder() {
    for (int layer = 0; layer < 6; ++layer) {
      for (int i = 0; i < 4; ++i) linears->push_back(nn::Linear(width, width));
      linears->push_back(nn::Linear(width, 4 * width));
      linears->push_back(nn::Linear(4 * width, width));
      for (int i = 0; i < 2; ++i) norms->push_back(nn::LayerNorm(std::vector{width}));
    }
  }

  at::Tensor forward(const at::Tensor& tokens) {
    at::Tensor x = embed(tokens);
    for (size_t layer = 0; layer < 6; ++layer) {
      const auto linear = [&](size_t i, const at::Tensor& of) {
        const auto& own = linears->at<nn::LinearImpl>(6 * layer + i);
        return at::linear(of, own.weight, own.bias);
      };
      const auto norm = [&](size_t i, const at::Tensor& of) {
        return norms->at<nn::LayerNormImpl>(2 * layer + i).forward(of);
      };
      const auto heads = [&](size_t i) { return linear(i, x).unflatten(2, {12, -1}).transpose(1, 2); };
      x = norm(
          0, x + linear(3, at::scaled_dot_product_attention(heads(0), heads(1), heads(2)).transpose(1, 2).flatten(2)));
      x = norm(1, x + linear(5, at::gelu(linear(4, x))));
    }
    return head(x.select(1, 0));
  }

  nn::Embedding embed = register_module("embed", nn::Embedding(100, width));
  nn::ModuleList linears = register_module("linears", nn::ModuleList());
  nn::ModuleList norms = register_module("norms", nn::ModuleList());
  nn::Linear head = register_module("head", nn::Linear(width, 2));
};

// The kernels of the first two steps.
std::vector<sim::KernelLog> two_steps(const kd::Model& model, const at::Tensor& input, const at::Tensor& target) {
  const at::Device device = accelerator();
  model.to(device);
  kd::AdamW optimizer(model.parameters());
  kd::Engine trainer(kd::supervised_step(model, optimizer, kd::loss::cross_entropy,
                                         {.precision = kd::Precision::bfloat16, .path = kd::StepPath::eager}));
  std::vector<sim::KernelLog> logs;
  trainer.on(kd::iteration_started, [] { sim::kernel_log() = {}; });
  trainer.on(kd::iteration_completed, [&] { logs.push_back(sim::kernel_log()); });
  const kd::Batch batch{{"input", input.to(device)}, {"target", target.to(device)}};
  trainer.run(std::vector{batch, batch});
  return logs;
}

sim::KernelCost total_of(const sim::KernelLog& log) {
  sim::KernelCost total;
  for (const auto& [name, cost] : log) total = {total.launches + cost.launches, total.bytes + cost.bytes};
  return total;
}

}  // namespace

// The totals are budgets, with a little room for other releases of LibTorch.
TEST_CASE("a step of ResNet-50 casts its weights and counts its batch in a few kernels", "[sim]") {
  auto logs = two_steps(kd::resnet({.depth = 50, .outputs = 10}), at::randn({2, 3, 28, 28}, seeded(0)), labels({0, 1}));
  // 53 convolutions and the head's bias, each way. torch::nn::Linear has a view of its weight cast.
  // Their 23.5 million elements make four groups.
  CHECK(logs[0]["cast"].launches - logs[1]["cast"].launches == 2 * 54);
  CHECK(logs[1]["aten::_foreach_copy_"].launches == 2 * 4);
  CHECK(logs[1]["aten::_foreach_add_"].launches == 1);
  CHECK(total_of(logs[1]).launches <= 390);
  CHECK(total_of(logs[1]).bytes <= 820'000'000);
}

TEST_CASE("a step of an encoder casts its weights in a few kernels", "[sim]") {
  auto logs = two_steps(std::make_shared<Encoder>(), at::randint(100, {2, 16}, seeded(0), at::kLong), labels({0, 1}));
  // 36 weights and 37 biases, each way. Their 10.6 million elements make two groups.
  CHECK(logs[0]["cast"].launches - logs[1]["cast"].launches == 2 * 73);
  CHECK(logs[1]["aten::_foreach_copy_"].launches == 2 * 2);
  CHECK(total_of(logs[1]).launches <= 515);
  CHECK(total_of(logs[1]).bytes <= 410'000'000);
}

TEST_CASE("weights that are cast together behave as if each were cast when it is used", "[sim]") {
  const at::Device device = accelerator();
  const at::Tensor x = at::ones({1, 1}, device);
  const at::Tensor first = at::full({1, 1}, 2.0, device).requires_grad_();
  const at::Tensor second = at::full({1, 1}, 3.0, device).requires_grad_();
  const auto within_autocast = [&](const std::function<void()>& between, bool uses_second = true) {
    for (const at::Tensor& each : {first, second}) each.mutable_grad().reset();
    const kd::Autocast autocast(device, kd::Precision::bfloat16);
    const at::Tensor hidden = at::linear(x, first);
    between();
    return (uses_second ? at::linear(hidden, second) : hidden).sum();
  };
  static_cast<void>(within_autocast([] {}));

  SECTION("one that is not used gets no gradient") {
    within_autocast([] {}, /*uses_second=*/false).backward();
    CHECK(numbers_in(first.grad()) == Numbers{1});
    CHECK_FALSE(second.grad().defined());
  }
  SECTION("one that has changed meanwhile is cast again") {
    CHECK(numbers_in(within_autocast([&] { second.detach().fill_(5); })) == Numbers{10});
  }
  SECTION("one that was cast with gradients off still gets its own") {
    at::GradMode::set_enabled(false);
    within_autocast([] { at::GradMode::set_enabled(true); }).backward();
    CHECK(numbers_in(second.grad()) == Numbers{2});
  }
  SECTION("the gradients of one that is also used otherwise are added in the same order") {
    at::Tensor more;
    const at::Tensor loss = within_autocast([&] { more = second.mul(-1e9).add(second.mul(1e9)).sum(); });
    loss.add(more).backward();
    CHECK(numbers_in(second.grad()) == Numbers{0});  // In float32, 2 + 1e9 is 1e9.
  }
  SECTION("second derivatives pass through") {
    const at::Tensor slope =
        torch::autograd::grad({within_autocast([] {})}, {first}, {}, true, /*create_graph=*/true)[0];
    slope.square().sum().backward();
    CHECK(numbers_in(second.grad()) == Numbers{6});
  }
}

}  // namespace test

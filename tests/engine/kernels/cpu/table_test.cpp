#include <kindling/engine/kernels/cpu/detail/table.hpp>

#include <set>

#include <ATen/TensorOperators.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/autograd.h>

#include <kindling/apps/bench/kernel_cases.hpp>
#include <kindling/engine/device/detail/op_watcher.hpp>
#include <kindling/engine/kernels/cpu/detail/multiply.hpp>
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>
#include <kindling/engine/kernels/simd/detail/arrays.hpp>

#include "support/fused.hpp"

namespace test {
namespace {

using kd::bench::KernelCase;
using kd::bench::Tensors;
using kd::detail::OwnKernels;

// Notes the operators whose calls the table takes.
class TakenCalls final : public kd::detail::OpWatcher {
 public:
  TakenCalls() : OpWatcher(/*sees_custom_operators=*/true) {}

  void op_started(const at::RecordFunction& op, int /*depth*/) override {
    const auto given = kd::detail::arguments_of(op);
    const std::vector<c10::IValue> arguments(given.begin(), given.end());
    kd::detail::kernels::Call call(arguments);
    if (op.operator_name() && kd::detail::kernels::kernel_for(c10::toString(*op.operator_name()), call))
      names.insert(op.name());
  }
  void op_ended(const at::RecordFunction& /*op*/, int /*depth*/) override {}

  std::set<std::string> names;
};

// The output, and the gradient of each input. With an `order` of 2, they are those of a function of the gradients.
Tensors results_of_case(const KernelCase& each, at::ScalarType dtype, int order = 1) {
  const OwnKernels kernels(dtype != at::kDouble);
  const Tensors inputs = each.make_inputs(dtype, dtype == at::kDouble ? dtype : at::kFloat);
  const at::Tensor output = [&] {
    const kd::Autocast autocast(at::kCPU, dtype == at::kBFloat16 ? kd::Precision::bfloat16 : kd::Precision::float32);
    return each.function(inputs);
  }();
  const at::Tensor factors = at::randn(output.sizes(), seeded(4)).to(at::kBFloat16).to(output.scalar_type());
  at::Tensor loss = (order == 1 ? output : output.square()).mul(factors).sum();
  if (order == 2) loss = torch::autograd::grad({loss}, {inputs[0]}, {}, true, true)[0].square().sum();
  Tensors results = torch::autograd::grad({loss}, inputs);
  results.push_back(output);
  return results;
}

void check_against(const Tensors& expected, const Tensors& actual, double tolerance) {
  for (size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    CHECK(relative_error({actual[i]}, {expected[i]}) < tolerance);
  }
}

// LibTorch's fast attention has no second derivative.
struct PlainAttention {
  PlainAttention() { at::globalContext().setSDPUseFlash(false); }
  ~PlainAttention() { at::globalContext().setSDPUseFlash(true); }
};

}  // namespace

TEST_CASE("each kernel has the values and gradients of float64, on each instruction set", "[kernels]") {
  for (const KernelCase& each : kd::bench::kernel_cases()) {
    if (each.is_large) continue;
    const Tensors expected = results_of_case(each, at::kDouble);
    kd::detail::simd::for_each_instruction_set([&](const std::string& instructions) {
      for (const at::ScalarType dtype : {at::kFloat, at::kBFloat16}) {
        CAPTURE(each.name, instructions, c10::toString(dtype));
        const TakenCalls taken;
        check_against(expected, results_of_case(each, dtype), dtype == at::kFloat ? 1e-5 : 1e-2);
        const auto is_expected = [&](const std::string& name) {
          return (each.kernel + ' ').find(name + ' ') != std::string::npos;
        };
        CHECK(
            (std::ranges::any_of(taken.names, is_expected) || kd::detail::kernels::leaves_products_to_libtorch(dtype)));
      }
    });
  }
}

TEST_CASE("each kernel has the second derivatives of float64, and a convolution has LibTorch's layout", "[kernels]") {
  const PlainAttention plain;
  for (const KernelCase& each : kd::bench::kernel_cases()) {
    if (each.is_large) continue;
    CAPTURE(each.name);
    const Tensors expected = results_of_case(each, at::kDouble, 2);
    const Tensors actual = results_of_case(each, at::kFloat, 2);
    check_against(expected, actual, 1e-4);
    if (each.kernel == "aten::convolution") CHECK(actual.back().is_contiguous() == expected.back().is_contiguous());
  }
}

TEST_CASE("a replay of each kernel has the bits of an eager step", "[kernels]") {
  const bool is_narrow = GENERATE(false, true);
  for (const KernelCase& each : kd::bench::kernel_cases()) {
    if (each.is_large || each.name == "embedding") continue;
    CAPTURE(each.name, is_narrow);
    const auto train = [&](bool is_replayed) {
      const Tensors inputs = each.make_inputs(is_narrow ? at::kBFloat16 : at::kFloat, at::kFloat);
      const auto step = [&] {
        const at::Tensor loss = [&] {
          const kd::Autocast autocast(at::kCPU, is_narrow ? kd::Precision::bfloat16 : kd::Precision::float32);
          return at::dropout(each.function(inputs), 0.25, true).sin().mean();
        }();
        const Tensors gradients = torch::autograd::grad({loss}, inputs);
        for (size_t i = 0; i < inputs.size(); ++i) inputs[i].detach().sub_(gradients[i]);
        return loss;
      };
      at::manual_seed(3);
      kd::Engine engine = is_replayed ? kd::Engine(kd::CapturedStep(step, {.required = true})) : kd::Engine(step);
      kd::NamedTensors tracked;
      for (size_t i = 0; i < inputs.size(); ++i) tracked.add(std::to_string(i), inputs[i]);
      engine.track("inputs", tracked);
      engine.run(kd::Loader(kd::Dataset{{"input", at::zeros({6, 1})}}, {.batch_size = 1}));
      CHECK((engine.step_report().path == kd::StepPath::graph) == is_replayed);
      return inputs;
    };
    CHECK(std::ranges::equal(train(true), train(false), at::equal));
  }
}

TEST_CASE("dropout drops its share of the values, by the seed, and the same ones of the gradient", "[kernels]") {
  const OwnKernels on(true);
  const at::Tensor ones = at::ones({400, 501}).requires_grad_();
  const auto draw = [&](uint64_t seed) {
    at::manual_seed(seed);
    return at::dropout(ones, 0.2, true);
  };
  const at::Tensor first = draw(1);
  CHECK(first.eq(0).logical_or(first.eq(1.25)).all().item<bool>());
  CHECK(torch::autograd::grad({first.sum()}, {ones})[0].equal(first));
  CHECK(draw(1).equal(first));
  // Each of these has the mean 0.2, or for two independent elements 0.04, with a deviation under 0.001.
  const auto share = [](const at::Tensor& flags) { return flags.to(at::kDouble).mean().item<double>(); };
  const at::Tensor dropped = first.eq(0);
  CHECK(share(dropped) == Approx(0.2).margin(0.004));
  for (const at::Tensor& other : {dropped.roll(1, 0), dropped.roll(1, 1), dropped.roll(16, 1), draw(2).eq(0)})
    CHECK(share(dropped.logical_and(other)) == Approx(0.04).margin(0.002));
}

TEST_CASE("attention's dropout has one mask in both passes", "[kernels]") {
  const OwnKernels on(true);
  // With these values the output is the weights after dropout, which shows the mask.
  const at::Tensor values = at::eye(140).expand({1, 2, 140, 140}).clone().requires_grad_();
  const at::Tensor queries = at::randn({1, 2, 140, 8}, seeded(1)).requires_grad_();
  const at::Tensor keys = at::randn({1, 2, 140, 8}, seeded(2)).requires_grad_();
  const at::Tensor output = at::scaled_dot_product_attention(queries, keys, values, {}, 0.5);
  const at::Tensor kept = output.ne(0).to(at::kDouble);
  CHECK(kept.mean().item<double>() == Approx(0.5).margin(0.01));
  const at::Tensor scores = queries.to(at::kDouble).matmul(keys.to(at::kDouble).mT()).div(std::sqrt(8));
  const at::Tensor expected = scores.softmax(-1).mul(kept).mul(2).matmul(values.to(at::kDouble));
  const at::Tensor factors = at::randn(output.sizes(), seeded(3));
  const auto gradients = [&](const at::Tensor& of, bool is_differentiable) {
    return torch::autograd::grad({of.mul(factors).sum()}, {queries, keys, values}, {}, true, is_differentiable);
  };
  check_against({expected}, {output}, 1e-5);
  check_against(gradients(expected, false), gradients(output, false), 1e-5);
  check_against(gradients(expected, false), gradients(output, true), 1e-5);
}

TEST_CASE("BatchNorm keeps its statistics, also far from zero", "[kernels]") {
  const at::Tensor images =
      at::randint(1000, 1006, {9, 20, 14, 15}, seeded(1), at::kFloat).contiguous(at::MemoryFormat::ChannelsLast);
  const auto results_in = [&](at::ScalarType dtype) {
    const OwnKernels on(true);
    Tensors results{at::zeros({20}, dtype), at::ones({20}, dtype)};
    results.push_back(at::batch_norm(images.to(dtype), {}, {}, results[0], results[1], true, 0.1, 1e-5, false));
    return results;
  };
  check_against(results_in(at::kDouble), results_in(at::kFloat), 1e-4);
}

TEST_CASE("no kernel hides a NaN", "[kernels]") {
  const OwnKernels on(true);
  for (const KernelCase& each : kd::bench::kernel_cases()) {
    if (each.is_large) continue;
    CAPTURE(each.name);
    const Tensors inputs = each.make_inputs(at::kFloat, at::kFloat);
    inputs[0].detach().select(-1, std::min<int64_t>(2, inputs[0].size(-1) - 1)).fill_(NAN);
    CHECK(each.function(inputs).isnan().any().item<bool>());
  }
}

TEST_CASE("cross-entropy is right for a row that is masked as a whole", "[kernels]") {
  const OwnKernels on(true);
  CHECK(at::cross_entropy_loss(at::full({1, 100}, -1e9), labels({3})).item<double>() == Approx(std::log(100)));
}

TEST_CASE("the linear layer with cross-entropy refuses a label that is out of range", "[kernels]") {
  const OwnKernels on(true);
  torch::jit::Stack stack{at::zeros({2, 3}), at::zeros({100, 3}), {}, labels({0, 100}), -100};
  const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("kindling_fused::linear_cross_entropy", "");
  CHECK_THROWS_WITH(op.callBoxed(stack), has("Target 100 is out of bounds"));
}

TEST_CASE("what works with LibTorch's kernels works with ours: views, later writes and infinite gradients",
          "[kernels]") {
  const auto gradients_with = [](bool has_own_kernels) {
    const OwnKernels kernels(has_own_kernels);
    const at::Tensor x = at::randn({2, 4, 8, 64}, seeded(1)).requires_grad_();
    const at::Tensor mask = at::ones({8, 8}, at::kBool).tril();
    const at::Tensor logits = at::scaled_dot_product_attention(x, x, x, mask).view({64, 64}).mul(2);
    at::Tensor loss = at::cross_entropy_loss(logits, at::arange(64));
    mask.fill_(true);
    logits.detach().div_(2);
    const at::Tensor images = x.contiguous(at::MemoryFormat::ChannelsLast);
    loss =
        loss + kd::detail::kernels::BatchNormBlock{images, {}, {}, {}, {}, true, 0.1, 1e-5, {}, "relu"}().sqrt().mean();
    const kd::Autocast autocast(at::kCPU, kd::Precision::bfloat16);
    const at::Tensor rows = x.view({64, 64}).mul(2);
    const at::Tensor weight = at::eye(64).requires_grad_();
    return torch::autograd::grad({loss + rows.add_(at::linear(rows, weight)).square().mean()}, {x, weight});
  };
  check_against(gradients_with(false), gradients_with(true), 1e-2);
}

TEST_CASE("only a step has Kindling's kernels, unless it is exact, and a resumed run keeps its choice", "[kernels]") {
  const auto step = [] { return OwnKernels::are_on() ? 1.0 : 0.0; };
  const auto has_own_kernels = [](kd::Engine& engine) {
    engine.on(kd::iteration_completed, [] { CHECK_FALSE(OwnKernels::are_on()); });
    engine.run({.iterations = engine.iteration() + 1});
    return engine.output().begin()->as_tensor().item<double>() == 1;
  };
  kd::Engine usual(step);
  kd::Engine exact(step, {.exact = true});
  CHECK(has_own_kernels(usual));
  CHECK_FALSE(has_own_kernels(exact));

  kd::Engine resumed(step);
  resumed.load(exact.save());
  CHECK_FALSE(has_own_kernels(resumed));
  kd::Engine changed(step, {.exact = false});
  changed.load(exact.save());
  CHECK(has_own_kernels(changed));
}

}  // namespace test

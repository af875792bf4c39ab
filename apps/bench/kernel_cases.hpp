#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Functions.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <kindling/engine/kernels/cpu/detail/fusions.hpp>

/// One table of calls, by which the tests check Kindling's own kernels and the benchmark times them.
namespace kindling::bench {

using Tensors = std::vector<at::Tensor>;
using Sizes = std::vector<int64_t>;

struct KernelInput {
  Sizes shape;
  /// The dimensions as they lie in memory. By default it is contiguous.
  Sizes order{};
  /// A weight stays float32 in mixed precision.
  bool is_weight = false;
};

struct KernelCase {
  std::string name;
  /// An operator whose call the table must take.
  std::string kernel;
  std::vector<KernelInput> inputs;
  std::function<at::Tensor(const Tensors&)> function;
  /// The tests leave it out, since float64 would take too long.
  bool is_large = false;

  /// The values are the same in each type.
  [[nodiscard]] Tensors make_inputs(at::ScalarType of_data, at::ScalarType of_weights) const {
    const at::Generator generator = at::detail::createCPUGenerator(1);
    Tensors tensors;
    for (const auto& [shape, order, is_weight] : inputs) {
      const at::TensorOptions options(is_weight ? of_weights : of_data);
      at::Tensor tensor = order.empty() ? at::empty(shape, options) : at::empty_permuted(shape, order, options);
      tensors.push_back(tensor.copy_(at::randn(shape, generator).to(at::kBFloat16)).requires_grad_());
    }
    return tensors;
  }
};

inline KernelInput weight(Sizes shape, Sizes order = {}) { return {std::move(shape), std::move(order), true}; }
inline KernelInput images(Sizes shape) { return {std::move(shape), {0, 2, 3, 1}}; }
inline KernelInput heads(Sizes shape) { return {std::move(shape), {0, 2, 1, 3}}; }

/// Every seventh one is ignored.
inline at::Tensor labels_for(int64_t rows, int64_t classes) {
  const at::Tensor numbers = at::arange(rows);
  return numbers.mul(7919).remainder(classes).masked_fill(numbers.remainder(7).eq(3), -100);
}

inline void add_product_cases(std::vector<KernelCase>& cases) {
  const auto linear = [&](int64_t rows, int64_t inputs, int64_t outputs, bool is_large = false) {
    cases.push_back({c10::str("linear ", rows, " x ", inputs, " to ", outputs),
                     "aten::addmm kindling::narrow_product",
                     {{{rows, inputs}}, weight({outputs, inputs}), weight({outputs})},
                     [](const Tensors& in) { return at::linear(in[0], in[1], in[2]); },
                     is_large});
  };
  for (const auto& [rows, inputs, outputs] : std::vector<std::array<int64_t, 3>>{{1, 1, 1},
                                                                                 {7, 5, 3},
                                                                                 {1, 33, 17},
                                                                                 {1, 700, 333},
                                                                                 {64, 32, 48},
                                                                                 {101, 67, 131},
                                                                                 {20, 1601, 70},
                                                                                 {1700, 9, 35},
                                                                                 {13, 40, 1300}})
    linear(rows, inputs, outputs);
  linear(1216, 384, 384, true);
  linear(1216, 384, 1536, true);
  linear(1040, 192, 576, true);
  linear(512, 3072, 768, true);
  const auto matmul = [](const Tensors& in) { return in[0].matmul(in[1]); };
  cases.push_back({"transposed factors", "aten::mm", {{{37, 131}, {1, 0}}, {{131, 45}, {1, 0}}}, matmul});
  cases.push_back({"factors with gaps", "aten::mm", {{{38, 71}}, {{70, 90}}}, [](const Tensors& in) {
                     return in[0].slice(1, 1).slice(0, 0, 38, 2).mm(in[1].slice(1, 3, 90, 2));
                   }});
  cases.push_back({"stacks", "aten::bmm", {{{5, 19, 23}}, {{5, 23, 18}, {0, 2, 1}}}, matmul});
  cases.push_back(
      {"stacks with a bias", "aten::baddbmm", {{{3, 1, 20}}, {{3, 9, 11}}, {{3, 11, 20}}}, [](const Tensors& in) {
         return in[0].baddbmm(in[1], in[2]);
       }});
  cases.push_back(
      {"sum of rows", "aten::sum", {{{3, 100, 21}}}, [](const Tensors& in) { return in[0].sum(Sizes{0, 1}); }});
  cases.push_back({"embedding", "aten::embedding_dense_backward", {weight({50, 19})}, [](const Tensors& in) {
                     return at::embedding(in[0], labels_for(90, 20).clamp_min(0).view({9, 10}), /*padding_idx=*/0);
                   }});
}

inline void add_convolution_cases(std::vector<KernelCase>& cases) {
  const auto add = [&](KernelInput input, KernelInput taps, const Sizes& stride, const Sizes& padding,
                       const Sizes& dilation = {1}, bool is_large = false) {
    const int64_t groups = input.shape[1] / taps.shape[1];
    const int64_t outputs = taps.shape[0];
    cases.push_back({c10::str("convolution ", at::IntArrayRef(input.shape), " by ", at::IntArrayRef(taps.shape),
                              ", stride ", stride[0]),
                     "aten::convolution",
                     {std::move(input), std::move(taps), weight({outputs})},
                     [=](const Tensors& in) {
                       return (in[0].dim() == 3 ? at::_ops::conv1d::call : at::_ops::conv2d::call)(
                           in[0], in[1], in[2], c10::fromIntArrayRefSlow(stride), c10::fromIntArrayRefSlow(padding),
                           c10::fromIntArrayRefSlow(dilation), groups);
                     },
                     is_large});
  };
  add(images({2, 3, 17, 13}), weight({9, 3, 7, 7}), {2}, {3});
  add({{3, 5, 9, 8}}, weight({7, 5, 3, 2}), {1, 2}, {0, 1});
  add(images({2, 19, 7, 7}), weight({21, 19, 1, 1}), {1}, {0});
  add(images({2, 19, 7, 6}), weight({21, 19, 1, 1}), {2}, {0});
  add(images({1, 6, 12, 11}), weight({4, 6, 3, 3}, {0, 2, 3, 1}), {2, 3}, {4}, {3, 2});
  add(images({2, 3, 8, 8}), weight({20, 3, 4, 4}), {4}, {0});
  add(images({2, 70, 5, 5}), weight({18, 70, 3, 3}), {1}, {1});
  add({{2, 6, 30}}, weight({5, 6, 4}), {2}, {1});
  // Winograd's method, with each size of tile.
  add(images({14, 33, 11, 8}), weight({70, 33, 3, 3}), {1}, {1});
  add({{15, 67, 3, 3}}, weight({35, 67, 3, 3}, {0, 2, 3, 1}), {1}, {1});
  add(images({32, 32, 4, 4}), weight({130, 32, 3, 3}), {1}, {0});
  // Depthwise.
  add(images({3, 117, 9, 7}), weight({117, 1, 5, 5}), {2}, {2});
  add({{2, 5, 6, 6}}, weight({5, 1, 3, 2}), {1}, {2}, {2});
  add({{2, 18, 15}}, weight({18, 1, 4}), {1}, {3});
  add(images({3, 32, 21, 37}), weight({32, 1, 3, 9}), {3, 2}, {5, 0}, {2, 3});
  add(images({1, 7, 40, 10}), weight({7, 1, 2, 5}), {1, 5}, {0});
  add(images({32, 3, 96, 96}), weight({64, 3, 7, 7}), {2}, {3}, {1}, true);
  add(images({128, 1, 28, 28}), weight({32, 1, 3, 3}), {1}, {1}, {1}, true);
  for (const auto& [channels, side] : {std::pair{64, 24}, {128, 12}, {256, 6}, {512, 3}})
    add(images({32, channels, side, side}), weight({channels, channels, 3, 3}), {1}, {1}, {1}, true);
  add(images({32, 128, 12, 12}), weight({256, 128, 3, 3}), {2}, {1}, {1}, true);
  add(images({32, 80, 6, 6}), weight({480, 80, 1, 1}), {1}, {0}, {1}, true);
  for (const auto& [channels, side, taps] : {std::tuple{16, 48, 3}, {48, 24, 7}, {120, 12, 5}, {960, 3, 5}})
    add(images({32, channels, side, side}), weight({channels, 1, taps, taps}), {1}, {taps / 2}, {1}, true);
}

inline void add_attention_cases(std::vector<KernelCase>& cases) {
  const auto add = [&](const std::string& name, std::vector<KernelInput> inputs, bool is_causal, bool is_padded,
                       bool is_large = false) {
    cases.push_back(
        {c10::str("attention ", at::IntArrayRef(inputs[0].shape), name), "kindling::attention", std::move(inputs),
         [=](const Tensors& in) {
           std::optional<at::Tensor> mask;
           if (in.size() > 3) mask = in[3];
           // The first sample has no key at all.
           if (is_padded) mask = at::arange(in[1].size(2)).lt(at::arange(in[0].size(0)).mul(9).view({-1, 1, 1, 1}));
           return at::scaled_dot_product_attention(in[0], in[1], in[2], mask, 0, is_causal, {}, /*enable_gqa=*/true);
         },
         is_large});
  };
  add("", {heads({2, 3, 17, 10}), heads({2, 3, 21, 10}), {{2, 3, 21, 7}}}, false, false);
  add(" with padding", std::vector(3, heads({4, 2, 23, 32})), false, true);
  add(", causal, in groups", {heads({1, 4, 135, 16}), heads({1, 2, 135, 16}), heads({1, 2, 135, 16})}, true, false);
  add(" with a learnt bias",
      {{{2, 2, 9, 5}, {0, 1, 3, 2}}, heads({2, 2, 18, 5}), heads({2, 2, 18, 5}), {{1, 2, 9, 18}}}, false, false);
  add("", std::vector(3, heads({16, 3, 65, 64})), false, false, true);
  add(" with padding", std::vector(3, heads({32, 12, 40, 32})), false, true, true);
  add(", causal", std::vector(3, heads({2, 12, 512, 64})), true, false, true);
}

inline void add_norm_cases(std::vector<KernelCase>& cases) {
  for (const Sizes& shape : {Sizes{3, 5}, {2, 70, 37}, {32, 40, 384}}) {
    const int64_t width = shape.back();
    const std::string size = c10::str(at::IntArrayRef(shape));
    cases.push_back({"layer_norm " + size,
                     "aten::native_layer_norm",
                     {{shape}, weight({width}), weight({width})},
                     [=](const Tensors& in) { return at::layer_norm(in[0], {width}, in[1], in[2]); },
                     width > 100});
    cases.push_back({"rms_norm " + size,
                     "kindling::rms_norm",
                     {{shape}, weight({width})},
                     [=](const Tensors& in) { return at::rms_norm(in[0], {width}, in[1], 1e-6); },
                     width > 100});
  }
  const auto add = [&](const KernelInput& input, const std::string& activation, bool training, bool has_residual,
                       int64_t window, bool is_large = false) {
    const int64_t channels = input.shape[1];
    std::vector inputs{input, weight({channels}), weight({channels})};
    if (has_residual) inputs.push_back({input.shape, is_large ? input.order : Sizes()});
    cases.push_back(
        {c10::str("batch_norm ", at::IntArrayRef(input.shape), has_residual ? " + residual, " : ", ", activation,
                  window > 1 ? ", pooled" : "", training ? "" : ", frozen"),
         "kindling::batch_norm", inputs,
         [=](const Tensors& in) {
           detail::kernels::BatchNormBlock block{
               in[0],    in[1], in[2], at::full_like(in[1], 0.25).detach(), at::full_like(in[1], 2).detach(),
               training, 0.1,   1e-5};
           block.activation = activation;
           if (has_residual) block.residual = in[3];
           if (window > 1)
             std::tie(block.kernel_size, block.stride, block.padding) =
                 std::tuple{Sizes{window}, Sizes{2}, Sizes{window - 2}};
           return block();
         },
         is_large});
  };
  add({{900, 21}}, "identity", true, false, 1);
  add(images({3, 37, 5, 4}), "relu", true, true, 1);
  add(images({3, 5, 7, 5}), "relu", true, false, 2);
  add(images({2, 18, 7, 6}), "relu6", true, false, 3);
  add(images({2, 18, 7, 6}), "relu", false, false, 3);
  add(images({2, 35, 3, 3}), "hardswish", true, false, 1);
  add(images({2, 35, 3, 3}), "silu", false, true, 1);
  add(images({32, 64, 24, 24}), "relu", true, true, 1, true);
  add(images({32, 64, 48, 48}), "relu", true, false, 3, true);
  add(images({32, 672, 6, 6}), "hardswish", true, false, 1, true);
  cases.push_back({"mean of each channel", "aten::sum", {images({2, 19, 3, 4})}, [](const Tensors& in) {
                     return in[0].mean({-1, -2}, true).mul(in[0]).contiguous().sum(0);
                   }});
  cases.push_back({"max_pool2d", "kindling::max_pool", {images({2, 19, 9, 8})}, [](const Tensors& in) {
                     return at::max_pool2d(in[0], {3, 2}, {2, 1}, {1, 0});
                   }});
}

inline void add_function_cases(std::vector<KernelCase>& cases) {
  const auto add = [&](const std::string& name, at::Tensor (*function)(const at::Tensor&)) {
    const std::string kernel = "aten::" + name.substr(0, name.find(' '));
    const auto call = [=](const Tensors& in) { return function(in[0].mul(4)); };
    cases.push_back({name, kernel, {{{13, 45}, {1, 0}}}, call});
    if (name == "gelu") cases.push_back({name + " [1216, 1536]", kernel, {{{1216, 1536}}}, call, true});
  };
  add("tanh", at::tanh);
  add("sigmoid", at::sigmoid);
  add("silu", at::silu);
  add("silu_", [](const at::Tensor& x) { return at::silu_(const_cast<at::Tensor&>(x)); });
  add("gelu", [](const at::Tensor& x) { return at::gelu(x); });
  add("gelu by tanh", [](const at::Tensor& x) { return at::gelu(x, "tanh"); });

  for (const auto& [rows, classes, width] : {std::array<int64_t, 3>{23, 77, 9}, {512, 50257, 768}}) {
    const std::string size = c10::str("cross_entropy ", rows, " x ", classes);
    const at::Tensor labels = labels_for(rows, classes);
    cases.push_back({size,
                     "aten::_log_softmax",
                     {{{rows, classes}}},
                     [=](const Tensors& in) { return at::cross_entropy_loss(in[0], labels); },
                     rows > 100});
    cases.push_back(
        {"linear and " + size,
         "kindling::linear_cross_entropy",
         {{{rows, width}}, weight({classes, width}), weight({classes})},
         [=](const Tensors& in) {
           torch::jit::Stack stack{in[0].div(std::sqrt(in[0].size(1))), in[1], in[2], labels, -100};
           c10::Dispatcher::singleton().findSchemaOrThrow("kindling_fused::linear_cross_entropy", "").callBoxed(stack);
           return stack[0].toTensor();
         },
         rows > 100});
  }
}

inline std::vector<KernelCase> kernel_cases() {
  std::vector<KernelCase> cases;
  for (const auto add :
       {add_product_cases, add_convolution_cases, add_attention_cases, add_norm_cases, add_function_cases})
    add(cases);
  return cases;
}

}  // namespace kindling::bench

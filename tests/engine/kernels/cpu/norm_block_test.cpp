#include <kindling/models/detail/norm_block.hpp>

#include <torch/csrc/autograd/autograd.h>
#include <torch/nn/modules/batchnorm.h>

#include <kindling/engine/kernels/cpu/detail/simd.hpp>

#include "support/fused.hpp"

namespace test {

TEST_CASE("the fused block has the values, statistics and derivatives of float64 autograd", "[fused]") {
  const Ints shape = GENERATE(Ints{3, 1, 2, 2}, Ints{1, 5, 7, 4}, Ints{9, 32, 14, 15}, Ints{2, 37, 5, 5});
  const int64_t window = GENERATE(1, 2);
  const bool is_second_order = GENERATE(false, true);
  // Whole numbers make ties for the pooling. They lie far from zero, which a careless variance would not survive.
  const at::Tensor images =
      at::randint(1000, 1006, shape, seeded(1), at::kFloat).contiguous(at::MemoryFormat::ChannelsLast);
  const auto results_in = [&](at::ScalarType dtype) {
    torch::nn::BatchNorm2d norm(shape[1]);
    norm->weight.detach().copy_(at::randn({shape[1]}, seeded(2)));
    norm->bias.detach().copy_(at::randn({shape[1]}, seeded(3)));
    norm->to(dtype);
    const at::Tensor input = images.to(dtype).detach().requires_grad_();
    const at::Tensor output = dtype == at::kFloat ? kd::detail::norm_relu_pool(*norm, input, window)
                                                  : at::max_pool2d(norm(input).relu(), window);
    at::Tensor loss = output.square().mul(at::randn(output.sizes(), seeded(4))).sum();
    if (is_second_order) loss = torch::autograd::grad({loss}, {input}, {}, true, true)[0].square().sum();
    loss.backward();
    CHECK(norm->num_batches_tracked.item<int64_t>() == 1);
    if (dtype == at::kFloat) CHECK_THAT(output.grad_fn()->name(), has("FusedBlock"));
    return std::vector{output,       norm->running_mean,  norm->running_var,
                       input.grad(), norm->weight.grad(), norm->bias.grad()};
  };
  const auto expected = results_in(at::kDouble);
  kd::detail::simd::for_each_instruction_set([&](const std::string& name) {
    const auto actual = results_in(at::kFloat);
    for (size_t i = 0; i < expected.size(); ++i) {
      CAPTURE(name, shape, window, is_second_order, i);
      CHECK(relative_error({actual[i]}, {expected[i]}) < 1e-3);
    }
  });
}

TEST_CASE("the fused block does not hide a NaN", "[fused]") {
  const at::Tensor images = at::ones({2, 2, 2, 2}).contiguous(at::MemoryFormat::ChannelsLast);
  images[1][0][1][1].fill_(NAN);
  torch::nn::BatchNorm2d norm(2);
  CHECK(numbers_in(kd::detail::norm_relu_pool(*norm, images, 2).isnan()) == Numbers{1, 0, 1, 0});
}

}  // namespace test

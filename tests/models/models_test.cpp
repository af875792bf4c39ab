#include "support/common.hpp"

namespace test {

TEST_CASE("an mlp's tensors are named as in Python, where dropout takes an index only if it is used", "[models]") {
  const auto names = [](double dropout) {
    return kd::detail::names_of(kd::mlp({.inputs = 3, .hidden = {48}, .outputs = 1, .dropout = dropout}).tensors());
  };
  CHECK(names(0) == Strings{"0.weight", "0.bias", "2.weight", "2.bias"});
  CHECK(names(0.1) == Strings{"0.weight", "0.bias", "3.weight", "3.bias"});
}

TEST_CASE("an mlp flattens its input, and follows hand arithmetic", "[models]") {
  const auto [activation, expected] = GENERATE(table<kd::Activation, double>({{kd::Activation::relu, 0},
                                                                              {kd::Activation::tanh, -0.7615942},
                                                                              {kd::Activation::sigmoid, 0.2689414},
                                                                              {kd::Activation::gelu, -0.1586553}}));
  const kd::Model model = kd::mlp({.inputs = 2, .hidden = {1}, .outputs = 1, .activation = activation});
  model.tensors().copy_from({{"0.weight", floats({1, -2}).view({1, 2})},
                             {"0.bias", floats({2})},
                             {"2.weight", floats({3}).view({1, 1})},
                             {"2.bias", floats({1})}});
  CHECK(model({{"input", floats({1, 2}).view({1, 1, 2})}}).item<double>() == Approx(3 * expected + 1));
  CHECK_THROWS_WITH(model({{"input", at::zeros({4, 3})}}), has("takes 2 values") && has("[4, 3]"));
}

TEST_CASE("a cnn is channels-last, and named as in Python", "[models]") {
  const kd::Model model = kd::cnn({.image = {1, 28, 28}, .outputs = 10});
  const kd::NamedTensors tensors = model.tensors();
  CHECK(tensors["4.weight"].strides() == Ints{288, 1, 96, 32});
  CHECK(tensors["5.running_mean"].sizes() == Ints{64});
  CHECK(tensors["9.weight"].sizes() == Ints{128, 64 * 7 * 7});
  CHECK(tensors["12.weight"].sizes() == Ints{10, 128});
  CHECK(model({{"input", at::zeros({2, 1, 28, 28})}}).sizes() == Ints{2, 10});
  CHECK_THROWS_WITH(kd::cnn({.image = {1, 3, 3}, .outputs = 2}), has("too small"));
}

}  // namespace test

#include <kindling/models/resnet.hpp>

#include "support/common.hpp"

namespace test {

TEST_CASE("a resnet has as many parameters as torchvision publishes", "[models]") {
  const auto [depth, expected] = GENERATE(table<int, int>({{18, 11'689'512}, {34, 21'797'672}, {50, 25'557'032}}));
  int64_t count = 0;
  for (const auto& each : kd::resnet({.depth = depth}).parameters()) count += each.tensor.numel();
  CHECK(count == expected);
}

TEST_CASE("a resnet is channels-last, starts from He's initialization, and takes any number of channels", "[models]") {
  const kd::Model model = kd::resnet({.input_channels = 5, .outputs = 7, .stem = kd::ResNetStem::small});
  const kd::NamedTensors tensors = model.tensors();
  CHECK(tensors["conv1.weight"].sizes() == Ints{64, 5, 3, 3});
  CHECK(tensors["layer2.0.conv1.weight"].strides() == Ints{576, 1, 192, 64});
  CHECK(tensors["layer2.0.conv1.weight"].std().item<double>() == Approx(std::sqrt(2.0 / (128 * 9))).epsilon(0.03));
  CHECK(tensors["layer2.0.downsample.1.running_var"].sizes() == Ints{128});
  CHECK(model({{"input", at::ones({2, 5, 9, 6})}}).sizes() == Ints{2, 7});
  CHECK_THROWS_WITH(model({{"input", at::ones({2, 3, 9, 6})}}), has("[N, 5, H, W]") && has("[2, 3, 9, 6]"));
  CHECK_THROWS_WITH(kd::resnet({.depth = 20}), has("18, 34 or 50"));
}

}  // namespace test

#include "support/common.hpp"

namespace test {

TEST_CASE("a device that is absent is an error that lists those present", "[engine]") {
  const std::vector<at::Device> no_gpu{at::kCPU};
  const std::vector<at::Device> one_gpu{at::kCPU, at::Device("cuda:0")};
  CHECK(kd::detail::choose_device_among("auto", no_gpu) == at::Device("cpu"));
  CHECK(kd::detail::choose_device_among("auto", one_gpu) == at::Device("cuda:0"));
  CHECK(kd::detail::choose_device_among("cuda", one_gpu) == at::Device("cuda:0"));
  CHECK_THROWS_WITH(kd::detail::choose_device_among("cuda:1", one_gpu), has("\"cuda:1\"") && has("cpu, cuda:0"));
  CHECK_THROWS_WITH(kd::detail::choose_device_among("cuda:0", no_gpu), has("are: cpu"));
}

TEST_CASE("a read-back holds the values of its moment, in their own dtypes", "[engine]") {
  const at::Tensor matrix = at::arange(6, at::kFloat).view({2, 3});
  const kd::NamedTensors expected{{"flag", at::ones({}, at::kBool)},
                                  {"column", floats({1, 4})},
                                  {"one", floats({2})},
                                  {"count", labels({int64_t{1} << 60})},
                                  {"none", at::zeros({0})}};
  const kd::Readback readback({{"flag", expected["flag"]},
                               {"column", matrix.select(1, 1)},
                               {"one", matrix.select(1, 2).narrow(0, 0, 1)},
                               {"count", expected["count"]},
                               {"none", expected["none"]}});
  matrix.zero_();
  CHECK(readback.ready());
  CHECK(identical(readback.get(), expected));
}

}  // namespace test

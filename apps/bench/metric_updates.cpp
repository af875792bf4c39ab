// Times `update()` of some metrics, as metric_peers.py does for the peers. It prints seconds per call, as JSON.
#include <algorithm>
#include <vector>

#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include <kindling/apps/bench/program.hpp>
#include <kindling/metrics/accuracy.hpp>
#include <kindling/metrics/classification.hpp>

namespace kindling::bench {
namespace {

Json measure_updates(const Json& settings) {
  const auto batch = settings.at("batch").get<int64_t>();
  const auto classes = settings.at("classes").get<int64_t>();
  const auto calls = settings.at("calls").get<int>();
  const at::Tensor scores = at::randn({batch, classes});
  const at::Tensor labels = at::randint(classes, {batch}, at::kLong);
  const auto time = [&](Metric&& metric) {
    std::vector<double> seconds;
    for (int round = 0; round < 5; ++round) {
      const auto began = Clock::now();
      for (int call = 0; call < calls; ++call) metric.update(scores, labels);
      seconds.push_back(seconds_since(began) / calls);
    }
    std::ranges::sort(seconds);
    return seconds[2];
  };
  return Json::object(
      {{"accuracy", time(Accuracy())}, {"F1", time(F1Score())}, {"confusion matrix", time(ConfusionMatrix())}});
}

}  // namespace
}  // namespace kindling::bench

int main(int argc, char** argv) {
  return kindling::bench::report(argc == 2 ? argv[1] : "", kindling::bench::measure_updates);
}

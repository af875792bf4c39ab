#pragma once

#include "support/common.hpp"

namespace test {

/// A metric, and the fields of `sample_outputs` that it reads.
struct MetricCase {
  std::string name;
  std::function<std::shared_ptr<kd::Metric>()> create;
  Strings inputs;
  /// Whether its value is independent of the batching.
  bool lawful = true;

  [[nodiscard]] std::shared_ptr<kd::Metric> make() const {
    auto metric = create();
    metric->set_inputs(inputs);
    return metric;
  }
};

template <class M, class... Arguments>
auto maker(const Arguments&... arguments) {
  return [=] { return std::make_shared<M>(arguments...); };
}

/// Every metric. A new one joins the property tests and the device tests by a line here.
inline std::vector<MetricCase> all_metrics() {
  const Strings regression{"estimate", "quantity"};
  const Strings multiclass{"scores", "label"};
  return {
      {"average", maker<kd::Average>(), {"quantity"}},
      {"running_average", maker<kd::RunningAverage>(), {"quantity"}, false},
      {"loss", maker<kd::Loss>(kd::LossFunction(kd::loss::cross_entropy)), multiclass},
      {"accuracy", maker<kd::Accuracy>(), multiclass},
      {"accuracy_ignoring", maker<kd::Accuracy>(kd::AccuracyOptions{.ignore_index = 0}), multiclass},
      {"binary_accuracy", maker<kd::Accuracy>(kd::AccuracyOptions{kd::Predictions::logits}), {"estimate", "flags"}},
      {"top_2", maker<kd::TopKAccuracy>(2), multiclass},
      {"mae", maker<kd::MeanAbsoluteError>(), regression},
      {"mse", maker<kd::MeanSquaredError>(), regression},
      {"rmse", maker<kd::RootMeanSquaredError>(), regression},
      {"r2", maker<kd::R2Score>(), regression},
  };
}

/// Seeded rows with every field that those metrics read.
inline kd::Dataset sample_outputs(int64_t rows, uint64_t seed) {
  const at::Generator random = seeded(seed);
  const at::Tensor quantity = at::randn({rows, 2}, random);
  return {{"quantity", quantity},
          {"estimate", quantity.add(at::randn({rows, 2}, random), 0.5)},
          {"flags", quantity.gt(0).to(at::kFloat)},
          {"scores", at::randn({rows, 4}, random)},
          {"label", at::randint(4, {rows}, random, at::kLong)}};
}

}  // namespace test

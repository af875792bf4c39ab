#include <cmath>

#include "support/all_metrics.hpp"

namespace test {

TEST_CASE("every metric of two inputs refuses unequal shapes at once, and names both", "[metrics]") {
  const kd::Dataset data = sample_outputs(7, 0);
  for (const MetricCase& each : all_metrics()) {
    if (each.inputs.size() != 2) continue;
    CAPTURE(each.name);
    const at::Tensor prediction = data[each.inputs[0]].values;
    const at::Tensor target = data[each.inputs[1]].values.slice(0, 0, 5);
    CHECK_THROWS_WITH(each.make()->update(prediction, target),
                      has(c10::str(prediction.sizes())) && has(c10::str(target.sizes())));
  }
}

TEST_CASE("a label that is no class passes the update, and is reported by compute", "[metrics]") {
  const kd::Dataset data = sample_outputs(3, 0);
  for (const MetricCase& each : all_metrics()) {
    if (each.inputs.back() != "label" || each.name == "loss") continue;
    CAPTURE(each.name);
    const auto metric = each.make();
    metric->update(data["scores"].values, labels({2, 4, -1}));
    CHECK_THROWS_WITH(metric->compute(), has("2 of the targets"));
  }
}

TEST_CASE("a NaN among the predictions shows in every metric", "[metrics]") {
  const kd::Dataset data = sample_outputs(9, 0);
  for (const MetricCase& each : all_metrics()) {
    if (!data[each.inputs.front()].values.is_floating_point()) continue;
    CAPTURE(each.name);
    kd::Output output;
    for (const kd::Column& column : data) output.set({column.name, column.values.clone()});
    output.set({"label", labels({2, 1, 0, 3, 2, 1, 0, 3, 2})});
    output.set({"flags", at::ones({9, 2})});
    output[each.inputs.front()].view({-1})[1].fill_(std::nan(""));
    const auto metric = each.make();
    metric->update(output);
    const at::Tensor value = metric->compute().tensor();
    CHECK((each.name == "per_group" ? value[0] : value).isnan().all().item<bool>());
  }
}

TEST_CASE("among many classes, the first highest score wins and a NaN is seen, wherever they stand", "[metrics]") {
  constexpr int64_t classes = 37;
  for (int64_t place = 0; place < classes; ++place) {
    const at::Tensor scores = at::zeros({1, classes});
    scores.slice(1, place).fill_(1);
    kd::Accuracy accuracy;
    accuracy.update(scores, labels({place}));
    CHECK(accuracy.compute().number() == 1);
    scores[0][place].fill_(std::nan(""));
    accuracy.update(scores, labels({place}));
    CHECK(std::isnan(accuracy.compute().number()));
  }
}

TEST_CASE("values outside of a metric's domain are reported", "[metrics]") {
  const auto complaint = [](kd::Metric&& metric, const at::Tensor& prediction,
                            const at::Tensor& target) -> std::string {
    target.defined() ? metric.update(prediction, target) : metric.update(prediction);
    try {
      static_cast<void>(metric.compute());
    } catch (const kd::InputError& error) {
      return error.what();
    }
    return {};
  };
  const at::Tensor pair = floats({-2, 0.5});
  CHECK_THAT(complaint(kd::Accuracy({kd::Predictions::binary_probabilities}), pair, labels({0, 1})),
             has("1 of the predictions were not between"));
  CHECK_THAT(complaint(kd::RocAuc({}, {kd::Predictions::binary_probabilities}), pair, labels({0, 1})),
             has("1 of the predictions"));
  CHECK_THAT(complaint(kd::F1Score({}, {kd::Predictions::binary_logits}), pair, floats({0.5, 1})),
             has("1 of the targets"));
  CHECK_THAT(complaint(kd::F1Score({}, {.classes = 2}), labels({2, 1}), labels({0, 1})),
             has("labels that are no class"));
  CHECK_THAT(complaint(kd::MeanAbsolutePercentageError(), pair, floats({0, 1})), has("1 of the targets were 0"));
  CHECK_THAT(complaint(kd::MedianAbsolutePercentageError(), pair, floats({0, 1})), has("1 of the targets were 0"));
  CHECK_THAT(complaint(kd::MeanSquaredLogError(), pair, floats({0, 1})), has("-1 or less"));
  CHECK_THAT(complaint(kd::GeometricMean(), pair, {}), has("negative"));
  CHECK_THROWS_WITH(kd::F1Score().update(labels({1}), labels({1})), has("needs the option classes"));
}

}  // namespace test

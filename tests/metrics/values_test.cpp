#include "support/common.hpp"

namespace test {
namespace {

double value_of(kd::Metric&& metric, const at::Tensor& prediction, const at::Tensor& target) {
  metric.update(prediction, target);
  return metric.compute();
}

kd::Output mean_over(int64_t samples, const at::Tensor& value) {
  kd::Output output(value.squeeze());
  output.set_size(samples);
  return output;
}

}  // namespace

TEST_CASE("counts and sums stay exact past float32's 2^24", "[metrics]") {
  kd::Average average;
  average.update(mean_over(16'777'216, floats({1})));
  average.update(floats({1}));
  CHECK(average.save().tensor("weight").item<int64_t>() == 16'777'217);
  for (int i = 1; i < 100; ++i) average.update(floats({1}).squeeze());
  CHECK(average.save().tensor("total").item<double>() == 16'777'316);
}

TEST_CASE("an average weighs by samples unless it is told to weigh batches", "[metrics]") {
  kd::Average by_samples;
  kd::Average by_batches("value", {.weighting = kd::Weighting::batches});
  for (kd::Average* average : {&by_samples, &by_batches}) {
    average->update(mean_over(1, floats({8})));
    average->update(mean_over(3, floats({0})));
    average->update(floats({1, 1, 1, 1}));
  }
  CHECK(by_samples.compute().number() == 1.5);
  CHECK(by_batches.compute().number() == 3);
  CHECK_THROWS_WITH(kd::Average("loss").update(kd::Output{{"cost", 1}}), has("needs \"loss\"") && has("has cost"));
}

TEST_CASE("regression metrics follow hand arithmetic", "[metrics]") {
  const at::Tensor prediction = floats({2, 2, 0});
  const at::Tensor target = floats({1, 2, 3});
  CHECK(value_of(kd::MeanAbsoluteError(), prediction, target) == Approx(4.0 / 3));
  CHECK(value_of(kd::MeanSquaredError(), prediction, target) == Approx(10.0 / 3));
  CHECK(value_of(kd::RootMeanSquaredError(), prediction, target) == Approx(std::sqrt(10.0 / 3)));
  CHECK(value_of(kd::R2Score(), prediction, target) == Approx(1 - 10.0 / 2));
  CHECK(value_of(kd::Loss(kd::loss::huber), prediction, target) == Approx((0.5 + 2.5) / 3));
  CHECK(value_of(kd::R2Score(), floats({2, 5, 2, 6, 0, 7}).view({3, 2}), floats({1, 5, 2, 6, 3, 7}).view({3, 2})) ==
        Approx((-4 + 1) / 2.0));
}

TEST_CASE("half-precision inputs do not overflow", "[metrics]") {
  const at::Tensor large = floats({300}).to(at::kHalf);
  const at::Tensor zero = floats({0}).to(at::kHalf);
  CHECK(value_of(kd::MeanSquaredError(), large, zero) == 90'000);
  CHECK(value_of(kd::Loss(kd::loss::mse), large, zero) == 90'000);
}

TEST_CASE("R2 survives a large offset, a constant target and one sample", "[metrics]") {
  kd::R2Score offset;
  for (const auto& [prediction, target] : {std::pair{2, 1}, {2, 2}, {0, 3}}) {
    offset.update(at::full({1}, 1e12 + prediction, at::kDouble), at::full({1}, 1e12 + target, at::kDouble));
  }
  CHECK(offset.compute().number() == Approx(-4));
  const at::Tensor constant = at::full({7}, 0.1, at::kDouble);
  CHECK(value_of(kd::R2Score(), constant, constant) == 1);
  CHECK(value_of(kd::R2Score(), constant.add(1), constant) == 0);
  CHECK(std::isnan(value_of(kd::R2Score(), floats({1}), floats({2}))));
}

TEST_CASE("a column is matched with a vector, and other shapes are refused", "[metrics]") {
  const at::Tensor column = floats({1, 2, 3}).view({3, 1});
  CHECK(value_of(kd::MeanSquaredError(), column, floats({1, 2, 3})) == 0);
  CHECK(value_of(kd::Loss(kd::loss::l1), floats({1, 2, 3}), column) == 0);
  CHECK_THROWS_WITH(value_of(kd::MeanAbsoluteError(), column, column.t()),
                    has("MeanAbsoluteError") && has("[3, 1]") && has("[1, 3]"));
  CHECK_THROWS_WITH(value_of(kd::Accuracy(), at::zeros({3, 4}), labels({0, 1})), has("[3, 4]") && has("[2]"));
  CHECK_THROWS_WITH(kd::loss::cross_entropy(at::zeros({2, 4}), floats({0, 1})), has("integer labels"));
}

TEST_CASE("accuracy takes scores or labels, and leaves out the ignored", "[metrics]") {
  const at::Tensor scores = floats({9, 1, 0, 0, 1, 9, 1, 9, 0}).view({3, 3});
  CHECK(value_of(kd::Accuracy(), scores, labels({0, 2, 2})) == Approx(2.0 / 3));
  CHECK(value_of(kd::Accuracy(), scores, labels({0, 2, 2}).view({3, 1}).to(at::kByte)) == Approx(2.0 / 3));
  CHECK(value_of(kd::Accuracy(), scores.t().unsqueeze(0), labels({0, 2, 2}).unsqueeze(0)) == Approx(2.0 / 3));
  CHECK(value_of(kd::Accuracy({.ignore_index = -100}), labels({1, 0, 0, 0}), labels({1, -100, 2, -100})) == 0.5);
  CHECK_THROWS_WITH(value_of(kd::Accuracy({.ignore_index = 1}), labels({1}), labels({1})),
                    has("no sample that counts"));
}

TEST_CASE("logits are declared, never guessed", "[metrics]") {
  kd::Accuracy logits({.predictions = kd::Predictions::binary_logits});
  for (const auto& [logit, label] : {std::pair{0.3, 1}, {-2, 0}, {3, 1}})
    logits.update(floats({logit}), labels({label}));
  CHECK(logits.compute().number() == 1);
  CHECK(value_of(kd::Accuracy({.predictions = kd::Predictions::binary_probabilities}), floats({0.3, 0.9}),
                 floats({1, 1})) == 0.5);
  CHECK_THROWS_WITH(value_of(kd::Accuracy(), floats({0.3}), labels({1})), has("Predictions::binary_logits"));
  CHECK_THROWS_WITH(value_of(kd::Accuracy(), floats({0.3}).view({1, 1}), labels({1})),
                    has("Predictions::binary_logits"));
}

TEST_CASE("top-k ranks equal scores by their class", "[metrics]") {
  const at::Tensor scores = floats({3, 2, 2, 1}).expand({4, 4});
  for (const int64_t k : {1, 2, 3, 4, 9}) {
    CHECK(value_of(kd::TopKAccuracy(k), scores, labels({0, 1, 2, 3})) == std::min(1.0, static_cast<double>(k) / 4));
  }
  CHECK(value_of(kd::TopKAccuracy(2), scores, labels({1, 1, 1, 2})) == 0.75);
}

TEST_CASE("a label out of range is counted by update and reported by compute", "[metrics]") {
  kd::Accuracy accuracy;
  kd::TopKAccuracy top(2);
  for (kd::Metric* metric : std::vector<kd::Metric*>{&accuracy, &top}) {
    metric->update(at::zeros({3, 3}), labels({0, 3, -1}));
    CHECK_THROWS_WITH(metric->compute(), has("2 of the targets") && has("ignore_index"));
  }
}

TEST_CASE("perplexity takes masked classes, and hides no NaN, in any type", "[metrics]") {
  const at::ScalarType dtype = GENERATE(at::kFloat, at::kBFloat16, at::kDouble);
  const int64_t further_classes = GENERATE(0, 100);
  const auto perplexity = [&](double third, int64_t label) {
    const at::Tensor masked = at::full({further_classes}, -HUGE_VAL, at::kDouble);
    const at::Tensor logits = at::cat({at::tensor({2.0, 2.0, third}, at::kDouble), masked}).to(dtype).unsqueeze(0);
    kd::Perplexity metric;
    metric.update(logits, at::tensor({label}));
    return metric.compute().number();
  };
  CHECK(perplexity(2, 1) == Approx(3));
  CHECK(perplexity(-HUGE_VAL, 0) == Approx(2));
  CHECK(perplexity(-HUGE_VAL, 2) == HUGE_VAL);
  CHECK(std::isnan(perplexity(NAN, 0)));
}

}  // namespace test

#include <random>

#include <c10/core/InferenceMode.h>

#include <kindling/metrics/detail/sorting.hpp>

#include "support/all_metrics.hpp"
#include "support/ranks.hpp"

namespace test {
namespace {

void feed(kd::Metric& metric, const kd::Dataset& data, int64_t from, int64_t to) {
  kd::Output output;
  for (const kd::Column& column : data) output.set({column.name, column.values.slice(0, from, to)});
  metric.update(output);
}

// A metric of a user's, with every kind of accumulator.
class SumAndMedian : public kd::Metric {
 public:
  SumAndMedian() : Metric("SumAndMedian", {"value"}) {}

 private:
  void accumulate(kd::MetricState& state, const kd::MetricInputs& inputs) const override {
    state.add(sum_, inputs[0].sum());
    state[least_].clamp_max_(inputs[0].min());
    state.append(all_, inputs[0]);
  }
  [[nodiscard]] kd::Value finish(const kd::MetricState& state) const override {
    ++finishes;
    return kd::Value(floats({state.number(sum_), state.number(least_), state[all_].median().item<double>()}));
  }

  kd::Accumulator sum_ = declare("sum");
  kd::Accumulator least_ = declare("least", {.merge = kd::Merge::min});
  kd::Accumulator all_ = declare("all", {.merge = kd::Merge::append});

 public:
  mutable int finishes = 0;
};

}  // namespace

TEST_CASE("a value does not depend on batching, sharding or a save and load", "[metrics]") {
  const unsigned seed = GENERATE(range(0U, 5U));
  constexpr int64_t rows = 60;
  const kd::Dataset data = sample_outputs(rows, seed);
  std::mt19937 random(seed);
  for (const MetricCase& each : all_metrics()) {
    CAPTURE(each.name, seed);
    const auto whole = each.make();
    feed(*whole, data, 0, rows);
    const auto batched = each.make();
    auto resumed = each.make();
    const std::array shards{each.make(), each.make(), each.make()};
    for (int64_t from = 0, to = 0; from < rows; from = to) {
      to = from + random() % 9;  // Some batches are empty.
      for (const auto& metric : {batched, resumed, shards.at(random() % 2)}) feed(*metric, data, from, to);
      const kd::StateDict state = resumed->save();
      resumed = each.make();
      resumed->load(state);
    }
    CHECK(alike(resumed->compute(), batched->compute()));
    CHECK(alike(batched->compute(batched->snapshot()), batched->compute()));
    if (!each.lawful) continue;
    const auto merged = each.make();
    for (const auto& shard : shards) merged->merge(*shard);
    // Only these have terms in float32.
    const double tolerance = each.name == "loss" || each.name == "perplexity" ? 1e-6 : 1e-12;
    CHECK(alike(batched->compute(), whole->compute(), tolerance));
    CHECK(alike(merged->compute(), whole->compute(), tolerance));
  }
}

TEST_CASE("an empty metric is an error, and a reset one is as new", "[metrics]") {
  const kd::Dataset data = sample_outputs(20, 0);
  for (const MetricCase& each : all_metrics()) {
    CAPTURE(each.name);
    const auto used = each.make();
    feed(*used, data, 0, 10);
    static_cast<void>(used->compute());
    used->reset();
    CHECK_THROWS_WITH(used->compute(), has("has seen no data"));
    const auto fresh = each.make();
    for (const auto& metric : {used, fresh}) feed(*metric, data, 10, 20);
    CHECK(alike(used->compute(), fresh->compute()));
  }
}

TEST_CASE("state holds no autograd graph, does not grow unless it is appended to, and is no inference tensor",
          "[metrics]") {
  const kd::Dataset data = sample_outputs(8, 0);
  const at::Tensor one = parameter({1});
  for (const MetricCase& each : all_metrics()) {
    CAPTURE(each.name);
    const auto metric = each.make();
    {
      const c10::InferenceMode inference;
      feed(*metric, data, 0, 8);
    }
    const size_t size = kd::encode_safetensors({metric->save().tensors()}).size();
    kd::Output output;
    for (const kd::Column& column : data)
      output.set({column.name, column.values.is_floating_point() ? column.values.mul(one) : column.values});
    const at::Tensor& input = output[each.inputs.front()];
    const auto holders = input.use_count();  // A graph through the state would hold the input.
    for (int step = 0; step < (each.name == "average" ? 10'000 : 50); ++step) metric->update(output);
    CHECK(input.use_count() == holders);
    if (metric->capturable()) CHECK(kd::encode_safetensors({metric->save().tensors()}).size() == size);
  }
}

TEST_CASE("a value is computed once, and a snapshot keeps its moment", "[metrics]") {
  SumAndMedian metric;
  const at::Tensor values = floats({5, 1, 3});
  metric.update(values);
  values.zero_();
  CHECK(metric.finishes == 0);
  CHECK(numbers_in(metric.compute().tensor()) == Numbers{9, 1, 3});
  CHECK_THROWS_WITH(metric.compute().number(), has("shape [3]"));
  CHECK(metric.finishes == 1);

  const kd::MetricSnapshot snapshot = metric.snapshot();
  SumAndMedian other;
  other.update(floats({-1, -2}));
  metric.merge(other);
  CHECK(numbers_in(metric.compute().tensor()) == Numbers{6, -2, 1});
  CHECK(numbers_in(metric.compute(snapshot).tensor()) == Numbers{9, 1, 3});
  CHECK_THROWS_WITH(metric.merge(kd::Accuracy()), has("cannot merge"));
}

TEST_CASE("computing over ranks leaves each rank's state alone", "[metrics]") {
  const auto [first, second] = on_two_ranks([](const auto& group) {
    SumAndMedian metric;
    Numbers sums;
    const auto compute = [&] { sums.push_back(numbers_in(metric.compute(*group).tensor()).front()); };
    metric.update(group->rank() + 1.0);
    compute();
    compute();
    metric.update(group->rank() + 1.0);
    compute();
    if (group->rank() == 0) metric.reset();
    compute();
    return sums;
  });
  CHECK(first == Numbers{3, 3, 6, 4});
  CHECK(second == first);
}

TEST_CASE("a running average over ranks is the mean of theirs, and local_metric is one rank's", "[metrics]") {
  const auto [first, second] = on_two_ranks([](const auto& group) {
    kd::Engine engine([](const kd::Batch& batch) { return batch.number(); }, {.group = group});
    engine.add_metric("smooth", kd::RunningAverage("value", {.decay = 0.5}));
    Numbers values;
    engine.on(kd::iteration_completed, [&] { values.push_back(engine.metric("smooth")); });
    engine.run(group->rank() == 0 ? Ints{1, 3} : Ints{3, 5});
    values.push_back(engine.local_metric("smooth"));
    return values;
  });
  CHECK(first == Numbers{2, 3, 2});
  CHECK(second == Numbers{2, 3, 4});
}

TEST_CASE("a collective under a wall-clock filter is an error, not a hang", "[metrics]") {
  const auto messages = on_two_ranks([](const auto& group) {
    kd::Engine engine([] { return 1; }, {.group = group});
    engine.add_metric("mean", kd::Average());
    engine.on(kd::iteration_completed.every(std::chrono::hours(group->rank())),
              [&] { static_cast<void>(engine.metric("mean")); });
    try {
      engine.run({.iterations = 1});
    } catch (const kd::Error& error) {
      return std::string(error.what());
    }
    return std::string();
  });
  CHECK_THAT(messages.first, has("local_metric()"));
}

TEST_CASE("the metrics' sort gives the order of LibTorch's stable sort", "[metrics]") {
  const at::Generator generator = seeded(0);
  const int64_t count = GENERATE(0, 1, 2, 5000);
  const at::Tensor noise = at::randn({count}, generator, at::kDouble);
  const at::Tensor extremes = at::tensor({-HUGE_VAL, -0.0, 0.0, 5e-324, HUGE_VAL}, at::kDouble);
  // Beside the extremes, values as close as the last have the same leading bits.
  for (const at::Tensor& values : {noise, noise.round(), noise.mul(100).exp(), noise.mul(1e-13).add(1)}) {
    for (const at::Tensor& all : {values, at::cat({extremes, values, extremes})})
      CHECK(kd::detail::ascending_order(all).equal(all.argsort(/*stable=*/true, 0)));
  }
}

TEST_CASE("kept samples are float64, and lose nothing, whatever their batches' types", "[metrics]") {
  kd::EpochMetric kept([](const std::vector<at::Tensor>& fields) { return kd::Value(fields[0]); }, {.inputs = {"x"}});
  kept.update(at::tensor({0.5F}));
  CHECK(kept.compute().tensor().equal(at::tensor({0.5}, at::kDouble)));
  kept.update(at::tensor({0.1}, at::kDouble));
  kept.update(at::tensor({0.25F}));
  CHECK(kept.compute().tensor().equal(at::tensor({0.5, 0.1, 0.25}, at::kDouble)));
  CHECK(kept.save().tensor("0").equal(at::tensor({0.5, 0.1, 0.25}, at::kDouble)));
}

}  // namespace test

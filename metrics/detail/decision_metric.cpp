#include <kindling/metrics/detail/decision_metric.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include <ATen/Parallel.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>

#include <kindling/engine/base/detail/require.hpp>

namespace kindling::detail {
namespace {

// Several times as fast as LibTorch's argmax on the CPU. The vector types are GCC's and Clang's, and fit any processor.
int64_t highest_of(const float* scores, int64_t count, int64_t if_nan) {
  using Floats = float __attribute__((vector_size(16)));
  using Flags = int __attribute__((vector_size(16)));
  constexpr int64_t lanes = 4, chains = 4;
  float highest = scores[0];
  bool has_nan = false;
  int64_t next = 0;
  if (count >= lanes * chains) {
    std::array<Floats, chains> best{};
    std::memcpy(best.data(), scores, sizeof best);
    Flags unordered{};
    for (; next + lanes * chains <= count; next += lanes * chains) {
#pragma GCC unroll 4
      for (int64_t chain = 0; chain < chains; ++chain) {
        Floats some;
        std::memcpy(&some, scores + next + chain * lanes, sizeof some);
        best[chain] = some > best[chain] ? some : best[chain];
        unordered |= some != some;  // NOLINT(misc-redundant-expression): true of NaN.
      }
    }
    for (int64_t i = 0; i < lanes * chains; ++i) {
      highest = std::max(highest, float{best[i / lanes][i % lanes]});
      has_nan |= unordered[i % lanes] != 0;
    }
  }
  for (; next < count; ++next) {
    highest = std::max(highest, scores[next]);
    has_nan |= std::isnan(scores[next]);
  }
  return has_nan ? if_nan : std::find(scores, scores + count, highest) - scores;
}

at::Tensor winners(const at::Tensor& scores, int64_t if_nan) {
  if (!scores.is_cpu() || scores.scalar_type() != at::kFloat || !scores.is_contiguous()) {
    const auto [highest, index] = scores.max(1);
    return index.masked_fill(highest.isnan(), if_nan);
  }
  at::Tensor result = at::empty({scores.size(0)}, at::kLong);
  const int64_t classes = scores.size(1);
  at::parallel_for(
      0, scores.size(0), 1 + (1 << 16) / classes,
      [=, from = scores.const_data_ptr<float>(), to = result.data_ptr<int64_t>()](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) to[row] = highest_of(from + row * classes, classes, if_nan);
      });
  return result;
}

}  // namespace

DecisionMetric::DecisionMetric(std::string name, const ClassificationOptions& options, Keep keep)
    : ClassifierMetric(std::move(name), options.predictions, options.ignore_index),
      options_(options),
      keep_(keep == Keep::margins && is_binary() ? Keep::matrix : keep) {
  require_fraction("threshold", options.threshold);
  if (options.classes) require_at_least("classes", *options.classes, 2);
}

at::Tensor DecisionMetric::decide(const ClassifierBatch& batch) const {
  const at::Tensor& values = batch.prediction;
  if (!is_binary()) return values.is_floating_point() ? winners(values, nan_label) : values;
  const bool are_logits = predictions_ == Predictions::binary_logits;
  const double limit = are_logits ? std::log(options_.threshold / (1 - options_.threshold)) : options_.threshold;
  at::Tensor labels = values.gt(limit).to(at::kLong);
  if (!are_logits) labels.masked_fill_(values.clamp(0, 1).ne(values), -1);
  return labels.masked_fill_(values.isnan(), nan_label);
}

void DecisionMetric::accumulate(MetricState& state, const MetricInputs& inputs) const {
  const ClassifierBatch batch = batch_of(inputs);
  const bool has_scores = batch.prediction.dim() == 2;
  if (!has_scores && !options_.classes && keep_ != Keep::totals)
    throw InputError("the predictions are labels, so it needs the option classes");
  const int64_t classes =
      is_binary() ? 2 : (has_scores ? batch.prediction.size(1) : options_.classes.value_or(1L << 62));
  if (options_.classes && *options_.classes != classes)
    throw InputError("the option classes is ", *options_.classes, ", but the prediction has shape ", inputs[0].sizes());

  if (keep_ == Keep::totals) {
    state.shaped(counts_, {2});
  } else if (is_binary()) {
    state.shaped(counts_, {batch.target.size(1), 2, 2});
  } else {
    state.shaped(counts_, {keep_ == Keep::margins ? 3 : classes, classes});
  }
  const at::Tensor predicted = decide(batch);
  state.device().is_cpu() ? count_on_host(state, predicted.contiguous(), batch.target.contiguous(), classes)
                          : count_on_device(state, predicted, batch.target, classes);
}

// On the CPU, a loop over a batch takes less time than calling one operator.
void DecisionMetric::count_on_host(MetricState& state, const at::Tensor& predicted, const at::Tensor& target,
                                   int64_t classes) const {
  auto* counts = state[counts_].data_ptr<int64_t>();
  auto* faults = state[faults_].data_ptr<int64_t>();
  const auto* guesses = predicted.const_data_ptr<int64_t>();
  const auto* truths = target.const_data_ptr<int64_t>();
  const int64_t labels = is_binary() ? target.size(1) : 1;
  for (int64_t i = 0, size = target.numel(); i < size; ++i) {
    const int64_t guess = guesses[i];
    const int64_t truth = truths[i];
    if (truth == ignore_index_) continue;
    if (truth < 0 || truth >= classes) {
      ++faults[bad_target];
    } else if (guess < 0 || guess >= classes) {
      ++faults[guess == nan_label ? nan_prediction : bad_prediction];
    } else if (keep_ == Keep::totals) {
      ++counts[guess == truth ? 1 : 0];
    } else if (keep_ == Keep::margins) {
      ++counts[truth];
      ++counts[classes + guess];
      counts[2 * classes + truth] += guess == truth ? 1 : 0;
    } else {
      ++counts[((labels > 1 ? i % labels : 0) * classes + truth) * classes + guess];
    }
  }
}

void DecisionMetric::count_on_device(MetricState& state, const at::Tensor& predicted, const at::Tensor& target,
                                     int64_t classes) const {
  // An index out of range would end the process on a GPU.
  const at::Tensor guess = predicted.clamp(0, classes - 1);
  const at::Tensor truth = target.clamp(0, classes - 1);
  const at::Tensor is_nan = predicted.eq(nan_label);
  const at::Tensor counted =
      sift(state, target, classes, guess.ne(predicted).logical_xor_(is_nan), is_nan).to(at::kLong);
  const auto add = [&](const at::Tensor& row, const at::Tensor& places, const at::Tensor& amounts) {
    row.view({-1}).scatter_add_(0, places.flatten(), amounts.flatten());
  };
  const at::Tensor& counts = state[counts_];
  if (keep_ == Keep::totals) {
    add(counts, guess.eq(truth).to(at::kLong), counted);
  } else if (keep_ == Keep::margins) {
    add(counts[0], truth, counted);
    add(counts[1], guess, counted);
    add(counts[2], truth, counted.mul(guess.eq(truth)));
  } else {
    const at::Tensor cell = guess.add(truth, classes);
    add(counts, is_binary() ? cell.add_(at::arange(target.size(1), target.options()), 4) : cell, counted);
  }
}

const at::Tensor& DecisionMetric::counts(const MetricState& state) const {
  require_samples(state[counts_]);
  return state[counts_];
}

}  // namespace kindling::detail

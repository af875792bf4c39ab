// What the kernels of all fused steps share: reading a batch, the losses, and the optimizer.
#pragma once

#include <cmath>
#include <cstdint>

#include <kindling/engine/base/detail/ignored_label.hpp>
#include <kindling/engine/kernels/cuda/detail/phases.hpp>
#include <kindling/engine/kernels/detail/loss_kind.hpp>
#include <kindling/engine/kernels/detail/update_rule.hpp>

namespace kindling::detail::cuda {

/// One field of a batch, read where it lies.
struct FieldView {
  enum class Type { float32, uint8, int32, int64 };

  const void* data;
  /// The samples' row numbers. It is null if the rows are the samples.
  const int64_t* order;
  int width;
  Type type;
  /// For bytes.
  float divisor;

  /// Where a sample's values begin.
  [[nodiscard]] KINDLING_KERNEL int64_t start(int sample) const {
    return (order != nullptr ? order[sample] : sample) * width;
  }
  [[nodiscard]] KINDLING_KERNEL int64_t integer(int64_t at) const {
    if (type == Type::int64) return static_cast<const int64_t*>(data)[at];
    return type == Type::int32 ? static_cast<const int32_t*>(data)[at] : static_cast<const uint8_t*>(data)[at];
  }
  [[nodiscard]] KINDLING_KERNEL float number(int64_t at) const {
    if (type == Type::float32) return static_cast<const float*>(data)[at];
    return static_cast<float>(integer(at)) / divisor;
  }
};

/// The batch's targets, and the copy of them that the step's output gets. At most one of the copies is not null.
struct Targets {
  FieldView field;
  float* float_copy;
  int64_t* integer_copy;

  /// Reads one value, and copies it. `start` is the sample's.
  [[nodiscard]] KINDLING_KERNEL float take(int sample, int64_t start, int column) const {
    const float value = field.number(start + column);
    if (float_copy != nullptr) float_copy[sample * field.width + column] = value;
    if (integer_copy != nullptr) integer_copy[sample * field.width + column] = field.integer(start + column);
    return value;
  }
};

struct LossTerm {
  float value;
  float slope;
};

/// For each loss but cross-entropy.
KINDLING_KERNEL LossTerm loss_term(LossKind kind, float prediction, float target) {
  const float error = prediction - target;
  const float sign = (error > 0 ? 1.0F : 0.0F) - (error < 0 ? 1.0F : 0.0F);
  if (kind == LossKind::mse) return {error * error, 2 * error};
  if (kind == LossKind::l1) return {fabsf(error), sign};
  if (kind == LossKind::huber)
    return fabsf(error) > 1 ? LossTerm{fabsf(error) - 0.5F, sign} : LossTerm{0.5F * error * error, error};
  return {fmaxf(prediction, 0) - prediction * target + log1pf(expf(-fabsf(prediction))),
          1 / (1 + expf(-prediction)) - target};
}

/// What turns sums over a batch into means. The kernels carry the derivative of the summed loss.
struct Scales {
  float gradient;
  float loss;
};

/// Works out the scales, and the optimizer's rule for each parameter. A later kernel reads them.
struct Prepare {
  /// The terms of the loss: one for each sample and output, or one for each label.
  int terms;
  /// Its data is null unless the targets are labels. Ignored labels are no terms, and `count` gets the others' number.
  FieldView labels;
  int64_t* count;
  /// The batch's weight in its window. A window that counts its terms makes up for ignored labels by itself.
  float weight;
  bool window_counts_terms;
  Scales* scales;

  RuleSettings settings;
  /// It is 0 if the optimizer's step is left to the Update.
  int parameters;
  const RuleSource* sources;
  UpdateRule* rules;

  template <class Block>
  KINDLING_KERNEL void operator()(Block block) const {
    if (labels.data != nullptr) {
      sum_in_block(block, block.shared, terms,
                   [&](int sample) { return labels.integer(labels.start(sample)) == ignored_label ? 1.0F : 0.0F; });
    }
    block.phase([&](int thread) {
      for (int i = thread; i < parameters; i += block.threads)
        rules[i] = settings.at(*sources[i].lr, sources[i].weight_decay, ++*sources[i].count);
      if (thread != block.threads - 1) return;
      const int counted = terms - (labels.data != nullptr ? static_cast<int>(block.shared[0]) : 0);
      const float share = counted > 0 ? 1 / static_cast<float>(counted) : 0;
      *scales = {weight * (window_counts_terms ? 1 / static_cast<float>(terms) : share), share};
      if (count != nullptr) *count = counted;
    });
  }
};

struct MeanLoss {
  /// Each sample's summed loss.
  const float* losses;
  int samples;
  const Scales* scales;
  float* mean;

  template <class Block>
  KINDLING_KERNEL void operator()(Block block) const {
    sum_in_block(block, block.shared, samples, [&](int sample) { return losses[sample]; });
    block.phase([&](int thread) {
      if (thread == 0) *mean = block.shared[0] * scales->loss;
    });
  }
};

/// A parameter and its optimizer's state.
struct Trained {
  float* values;
  /// Those that the optimizer does not keep are null.
  std::array<float*, 3> moments;
  /// It is null if the parameter is not to be updated.
  const UpdateRule* rule;

  /// Takes the optimizer's step for the values from `at` on.
  template <int Count>
  KINDLING_KERNEL void update(int64_t at, const Floats<Count>& gradient) const {
    // All loads come before any store. The compiler must assume that the arrays overlap, and would wait for each load.
    const UpdateRule own = *rule;
    auto weights = Floats<Count>::load(values + at);
    std::array<Floats<Count>, 3> state{};
    KINDLING_UNROLL
    for (int m = 0; m < 3; ++m) {
      if (moments[m] != nullptr) state[m] = Floats<Count>::load(moments[m] + at);
    }
    KINDLING_UNROLL
    for (int i = 0; i < Count; ++i) {
      const float decayed = gradient[i] + own.weight_decay * weights[i];
      weights[i] =
          weights[i] * own.shrink - own.step_size * direction(own, decayed, state[0][i], state[1][i], state[2][i]);
    }
    weights.store(values + at);
    KINDLING_UNROLL
    for (int m = 0; m < 3; ++m) {
      if (moments[m] != nullptr) state[m].store(moments[m] + at);
    }
  }

  /// Moves the moments on, and returns what the step size multiplies.
  KINDLING_KERNEL float direction(const UpdateRule& own, float gradient, float& first, float& second,
                                  float& highest) const {
    if (own.kind == UpdateRule::Kind::sgd) {
      first = first * own.momentum + gradient;
      return own.nesterov ? first * own.momentum + gradient : first;
    }
    if (own.kind == UpdateRule::Kind::adagrad) {
      first += gradient * gradient;
      return gradient / (sqrtf(first) + own.eps);
    }
    if (own.kind == UpdateRule::Kind::rms_prop) {
      first += (gradient * gradient - first) * own.second_share;
      if (own.centered) second += (gradient - second) * own.second_share;
      const float spread = own.centered ? first - second * second : first;
      float& velocity = own.centered ? highest : second;
      return velocity = velocity * own.momentum + gradient / (sqrtf(spread < 0 ? 0 : spread) + own.eps);
    }
    if (own.kind == UpdateRule::Kind::lion) {
      const float blend = first + (gradient - first) * own.first_share;
      first += (gradient - first) * own.second_share;
      return (blend == 0 ? 0 : copysignf(1, blend)) + 0 * blend;  // NaN stays NaN.
    }
    first += (gradient - first) * own.first_share;
    second += (gradient * gradient - second) * own.second_share;
    highest = fmaxf(highest, second);  // Without AMSGrad it starts at 0 in each step.
    return first / (sqrtf(highest) * own.root_scale + own.eps);
  }
};

}  // namespace kindling::detail::cuda

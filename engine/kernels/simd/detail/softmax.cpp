// Softmax along rows, for attention and cross-entropy.
#include <kindling/engine/kernels/simd/detail/softmax.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/engine/kernels/simd/detail/softmax.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <kindling/engine/kernels/simd/detail/curves-inl.hpp>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

// For x up to 0. What is masked must give exactly 0, and what is nearly so no denormal number.
HWY_INLINE Vector weight_of(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, all(-70)), keeping_nan(x, exp_of(x))); }

template <bool Whole>
HWY_INLINE Vector masked(Vector scores, const Mask& mask, Span<Whole> span) {
  if (mask.added) return hn::Add(scores, span.load(mask.added));
  if (mask.allowed == nullptr) return scores;
  const auto flags = span.load(hn::Rebind<uint8_t, Floats>(), reinterpret_cast<const uint8_t*>(mask.allowed));
  return hn::IfThenElse(hn::RebindMask(d, hn::Eq(hn::PromoteTo(words, flags), hn::Zero(words))), all(-infinity),
                        scores);
}

// Each pass takes several rows, so that the processor need not wait for one row's maximum or sum.
void softmax(const Scores& scores, const Mask& mask) {
  constexpr int64_t group = 8;
  const Mask given = mask;
  const Vector scale = all(scores.scale);
  for (int64_t first = 0; first < scores.rows; first += group) {
    std::array<float, group> figures{};
    const auto for_rows = [&](const auto& work) KINDLING_INLINED {
      for (int64_t row = first; row < std::min(first + group, scores.rows); ++row)
        work(row, scores.values + row * scores.stride, std::min(scores.columns, given.visible + row),
             figures[row - first]);
    };
    for_rows([&](int64_t row, float* values, int64_t count, float& figure) KINDLING_INLINED {
      Vector highest = all(std::numeric_limits<float>::lowest());
      along(count, [&](auto span) KINDLING_INLINED {
        const Vector score = masked(hn::Mul(span.load(values), scale), given, span + row * given.stride);
        highest = hn::Max(highest, span.only(span.store(values, score), highest));
      });
      figure = hn::ReduceMax(d, highest);
    });
    for_rows([&](int64_t /*row*/, float* values, int64_t count, float& figure) KINDLING_INLINED {
      const Vector highest = all(figure);
      Vector sum = all(0);
      along(count, [&](auto span) KINDLING_INLINED {
        sum = hn::Add(sum, span.only(span.store(values, weight_of(hn::Sub(span.load(values), highest))), all(0)));
      });
      figure = hn::ReduceSum(d, sum);
    });
    for_rows([&](int64_t /*row*/, float* values, int64_t count, float& sum) KINDLING_INLINED {
      const Vector inverse = all(sum == 0 ? 0 : 1 / sum);
      along(count, [&](auto span) KINDLING_INLINED { span.store(values, hn::Mul(span.load(values), inverse)); });
      std::fill(values + count, values + scores.columns, 0.0F);
    });
  }
}

void softmax_backward(const Scores& gradient, const float* weights) {
  const Vector scale = all(gradient.scale);
  for (int64_t row = 0; row < gradient.rows; ++row, weights += gradient.stride) {
    float* const values = gradient.values + row * gradient.stride;
    Vector sum = all(0);
    along(gradient.columns,
          [&](auto span) KINDLING_INLINED { sum = hn::MulAdd(span.load(values), span.load(weights), sum); });
    const Vector mean = hn::SumOfLanes(d, sum);
    along(gradient.columns, [&](auto span) KINDLING_INLINED {
      span.store(values, hn::Mul(hn::Mul(span.load(weights), scale), hn::Sub(span.load(values), mean)));
    });
  }
}

// The maximum is subtracted by itself, since beside a large one the logarithm of the sum would be rounded away.
struct LogSoftmax {
  LogSoftmax(Values logits, int64_t count) : row(logits) {
    along(count, [&](auto span) KINDLING_INLINED { highest = hn::Max(highest, span.only(span.load(row), highest)); });
    highest = hn::MaxOfLanes(d, highest);
    Vector sum = all(0);
    along(count, [&](auto span) KINDLING_INLINED { sum = hn::Add(sum, span.only(weight_of((*this)(span)), all(0))); });
    log_sum = all(std::log(hn::ReduceSum(d, sum)));
  }

  template <bool Whole>
  HWY_INLINE Vector operator()(Span<Whole> span) const {
    return hn::Sub(hn::Sub(span.load(row), highest), log_sum);
  }

  Vector highest = all(-infinity);
  Vector log_sum = all(0);
  Values row;
};

void log_softmax(const float* row, float* output, int64_t count) {
  const LogSoftmax logarithm({const_cast<float*>(row)}, count);
  along(count, [&](auto span) KINDLING_INLINED { span.store(output, logarithm(span)); });
}

void log_softmax_backward(const float* gradient, const float* output, float* result, int64_t count) {
  Vector sum = all(0);
  along(count, [&](auto span) KINDLING_INLINED { sum = hn::Add(sum, span.load(gradient)); });
  sum = hn::SumOfLanes(d, sum);
  along(count, [&](auto span) KINDLING_INLINED {
    span.store(result, hn::NegMulAdd(weight_of(span.load(output)), sum, span.load(gradient)));
  });
}

float cross_entropy(Values row, int64_t count, int64_t label) {
  return -hn::GetLane(LogSoftmax(row, count)(Span<false>{label, 1}));
}

float cross_entropy_in_place(Values row, int64_t count, int64_t label) {
  const LogSoftmax logarithm(row, count);
  const Span<false> labelled{label, 1};
  const Vector at_label = logarithm(labelled);
  along(count, [&](auto span) KINDLING_INLINED { span.store(row, weight_of(logarithm(span))); });
  labelled.store(row, hn::Sub(weight_of(at_label), all(1)));
  return -hn::GetLane(at_label);
}

}  // namespace
}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kindling::detail::simd {

HWY_EXPORT(softmax);
HWY_EXPORT(softmax_backward);
HWY_EXPORT(log_softmax);
HWY_EXPORT(log_softmax_backward);
HWY_EXPORT(cross_entropy);
HWY_EXPORT(cross_entropy_in_place);

void softmax(const Scores& scores, const Mask& mask) { HWY_DYNAMIC_DISPATCH(softmax)(scores, mask); }

void softmax_backward(const Scores& gradient, const float* weights) {
  HWY_DYNAMIC_DISPATCH(softmax_backward)(gradient, weights);
}

void log_softmax(const float* row, float* output, int64_t count) {
  HWY_DYNAMIC_DISPATCH(log_softmax)(row, output, count);
}

void log_softmax_backward(const float* gradient, const float* output, float* result, int64_t count) {
  HWY_DYNAMIC_DISPATCH(log_softmax_backward)(gradient, output, result, count);
}

float cross_entropy(Values row, int64_t count, int64_t label) {
  return HWY_DYNAMIC_DISPATCH(cross_entropy)(row, count, label);
}

float cross_entropy_in_place(Values row, int64_t count, int64_t label) {
  return HWY_DYNAMIC_DISPATCH(cross_entropy_in_place)(row, count, label);
}

}  // namespace kindling::detail::simd
#endif

// Work along one array: conversions, sums, and the optimizers.
#include <kindling/engine/kernels/cpu/detail/simd.hpp>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/engine/kernels/cpu/detail/simd_arrays.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, lanes>;
using Vector = hn::Vec<Floats>;
constexpr Floats d;
constexpr int64_t width = hn::MaxLanes(d);

// One vector's worth of several arrays, or at their end less.
template <bool Whole>
struct Span {
  int64_t at;
  int64_t count;

  [[nodiscard]] HWY_INLINE Vector load(const float* array) const {
    return Whole ? hn::LoadU(d, array + at) : hn::LoadN(d, array + at, count);
  }
  HWY_INLINE Vector store(float* array, Vector values) const {  // NOLINT(modernize-use-nodiscard)
    Whole ? hn::StoreU(values, d, array + at) : hn::StoreN(values, d, array + at, count);
    return values;
  }
};

// One value, such as a row's bias. A masked load would also fetch the next cache line, which nobody has asked for.
struct Single {
  int64_t at;

  [[nodiscard]] HWY_INLINE Vector load(const float* array) const { return hn::Set(d, array[at]); }
  HWY_INLINE Vector store(float* array, Vector values) const {  // NOLINT(modernize-use-nodiscard)
    array[at] = hn::GetLane(values);
    return values;
  }
};

template <class Work>
HWY_INLINE void along(int64_t count, const Work& work) {
  int64_t at = 0;
  for (; at + width <= count; at += width) work(Span<true>{at, width});
  if (at < count) work(Span<false>{at, count - at});
}

void convert(const uint8_t* from, float* to, int64_t count, float divisor) {
  const hn::RebindToSigned<Floats> integers;
  const hn::Rebind<uint8_t, Floats> bytes;
  along(count, [&](auto span) HWY_ATTR {
    const auto values =
        span.count == width ? hn::LoadU(bytes, from + span.at) : hn::LoadN(bytes, from + span.at, span.count);
    span.store(to, hn::Div(hn::ConvertTo(d, hn::PromoteTo(integers, values)), hn::Set(d, divisor)));
  });
}

void scale(const float* from, float* to, int64_t count, float scale) {
  along(count, [&](auto span) HWY_ATTR { span.store(to, hn::Mul(span.load(from), hn::Set(d, scale))); });
}

void add_scaled(const float* from, float* to, int64_t count, float scale) {
  along(count,
        [&](auto span) HWY_ATTR { span.store(to, hn::MulAdd(span.load(from), hn::Set(d, scale), span.load(to))); });
}

float dot(const float* a, const float* b, int64_t count) {
  Vector sum = hn::Zero(d);
  along(count, [&](auto span) HWY_ATTR { sum = hn::MulAdd(span.load(a), span.load(b), sum); });
  return hn::ReduceSum(d, sum);
}

void update(const HostUpdate& parameter, const float* gradient, int64_t first, int64_t count) {
  const UpdateRule rule = parameter.rule;
  const auto moment = [&](size_t i) {
    return parameter.moments[i] != nullptr ? parameter.moments[i] + first : nullptr;
  };
  float* const weights = parameter.weights + first;
  float* const mean = moment(0);
  // `direction` takes the gradient, keeps the moments, and returns what the step size multiplies.
  const auto step = [&](const auto& direction) HWY_ATTR {
    const auto step_span = [&](auto span) HWY_ATTR {
      const Vector weight = span.load(weights);
      const Vector change = direction(span, hn::MulAdd(weight, hn::Set(d, rule.weight_decay), span.load(gradient)));
      span.store(weights, hn::NegMulAdd(change, hn::Set(d, rule.step_size), hn::Mul(weight, hn::Set(d, rule.shrink))));
    };
    count == 1 ? step_span(Single{0}) : along(count, step_span);
  };
  const auto blend = [](Vector old, Vector next, float share)
                         HWY_ATTR { return hn::MulAdd(hn::Sub(next, old), hn::Set(d, share), old); };

  switch (rule.kind) {
    case UpdateRule::Kind::sgd:
      return step([&](auto span, Vector g) HWY_ATTR {
        if (mean == nullptr) return g;
        const Vector velocity = span.store(mean, hn::MulAdd(span.load(mean), hn::Set(d, rule.momentum), g));
        return rule.nesterov ? hn::MulAdd(velocity, hn::Set(d, rule.momentum), g) : velocity;
      });
    case UpdateRule::Kind::adagrad:
      return step([&](auto span, Vector g) HWY_ATTR {
        return hn::Div(g, hn::Add(hn::Sqrt(span.store(mean, hn::MulAdd(g, g, span.load(mean)))), hn::Set(d, rule.eps)));
      });
    case UpdateRule::Kind::adam:
      return step([&, squares = moment(1), highest = moment(2)](auto span, Vector g) HWY_ATTR {
        const Vector average = span.store(mean, blend(span.load(mean), g, rule.first_share));
        Vector square = span.store(squares, blend(span.load(squares), hn::Mul(g, g), rule.second_share));
        if (highest != nullptr) square = span.store(highest, hn::Max(span.load(highest), square));
        return hn::Div(average, hn::MulAdd(hn::Sqrt(square), hn::Set(d, rule.root_scale), hn::Set(d, rule.eps)));
      });
  }
}

}  // namespace
}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kindling::detail::simd {

HWY_EXPORT(convert);
HWY_EXPORT(scale);
HWY_EXPORT(add_scaled);
HWY_EXPORT(dot);
HWY_EXPORT(update);

void convert(const uint8_t* from, float* to, int64_t count, float divisor) {
  HWY_DYNAMIC_DISPATCH(convert)(from, to, count, divisor);
}
void scale(const float* from, float* to, int64_t count, float scale) {
  HWY_DYNAMIC_DISPATCH(scale)(from, to, count, scale);
}
void add_scaled(const float* from, float* to, int64_t count, float scale) {
  HWY_DYNAMIC_DISPATCH(add_scaled)(from, to, count, scale);
}
float dot(const float* a, const float* b, int64_t count) { return HWY_DYNAMIC_DISPATCH(dot)(a, b, count); }

void update(const HostUpdate& parameter, const float* gradient, int64_t first, int64_t count) {
  HWY_DYNAMIC_DISPATCH(update)(parameter, gradient, first, count);
}

}  // namespace kindling::detail::simd
#endif

// Work along one array: conversions, sums, and the optimizers.
#include <kindling/engine/kernels/simd/detail/arrays.hpp>

#include <algorithm>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/engine/kernels/simd/detail/arrays.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <kindling/engine/kernels/simd/detail/vectors-inl.hpp>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {
namespace {

// One value, such as a row's bias. A masked load would also fetch the next cache line, which nobody has asked for.
struct Single {
  int64_t at;

  [[nodiscard]] HWY_INLINE Vector load(const float* array) const { return hn::Set(d, array[at]); }
  HWY_INLINE Vector store(float* array, Vector values) const {  // NOLINT(modernize-use-nodiscard)
    array[at] = hn::GetLane(values);
    return values;
  }
};

void copy(Values from, Values to, int64_t count) {
  along(count, [=](auto span) KINDLING_INLINED { span.store(to, span.load(from)); });
}

// A few rows are summed by themselves, which rounds less than adding each to the total.
void add_rows(const Matrix& from, int64_t rows, int64_t columns, float* to) {
  const Values values = from.values;
  const int64_t stride = from.row_stride;
  for (int64_t first = 0; first < rows; first += 8) {
    along(columns, [&](auto span) KINDLING_INLINED {
      Vector sum = all(0);
      for (int64_t row = first; row < std::min(first + 8, rows); ++row)
        sum = hn::Add(sum, (span + row * stride).load(values));
      span.store(to, hn::Add(sum, span.load(to)));
    });
  }
}

void convert(const uint8_t* from, float* to, int64_t count, float divisor) {
  const hn::RebindToSigned<Floats> integers;
  const hn::Rebind<uint8_t, Floats> bytes;
  along(count, [&](auto span) HWY_ATTR {
    span.store(to, hn::Div(hn::ConvertTo(d, hn::PromoteTo(integers, span.load(bytes, from))), hn::Set(d, divisor)));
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
  const auto added = [&](auto span, Vector sum)
                         KINDLING_INLINED { return hn::MulAdd(span.load(a), span.load(b), sum); };
  Vector sum = hn::Zero(d);
  int64_t done = 0;
  if (count >= 256) {  // A second sum need not wait for the first.
    Vector other = hn::Zero(d);
    for (; done + 2 * width <= count; done += 2 * width) {
      sum = added(Span<true>{done}, sum);
      other = added(Span<true>{done + width}, other);
    }
    sum = hn::Add(sum, other);
  }
  along(count, [&](auto span) HWY_ATTR { sum = added(span, sum); }, done);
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
    case UpdateRule::Kind::rms_prop:
      return step([&, squares = mean, averages = moment(1), velocities = moment(rule.centered ? 2 : 1)](
                      auto span, Vector g) HWY_ATTR {
        Vector spread = span.store(squares, blend(span.load(squares), hn::Mul(g, g), rule.second_share));
        if (rule.centered) {
          const Vector average = span.store(averages, blend(span.load(averages), g, rule.second_share));
          spread = hn::NegMulAdd(average, average, spread);
          spread = hn::IfThenZeroElse(hn::Lt(spread, all(0)), spread);
        }
        const Vector scaled = hn::Div(g, hn::Add(hn::Sqrt(spread), all(rule.eps)));
        if (velocities == nullptr) return scaled;
        return span.store(velocities, hn::MulAdd(span.load(velocities), all(rule.momentum), scaled));
      });
    case UpdateRule::Kind::lion:
      return step([&](auto span, Vector g) HWY_ATTR {
        const Vector momentum = span.load(mean);
        const Vector direction = blend(momentum, g, rule.first_share);
        span.store(mean, blend(momentum, g, rule.second_share));
        const Vector sign = hn::IfThenZeroElse(hn::Eq(direction, all(0)), hn::CopySign(all(1), direction));
        return hn::MulAdd(direction, all(0), sign);  // NaN stays NaN.
      });
  }
}

}  // namespace
}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kindling::detail::simd {

HWY_EXPORT(copy);
HWY_EXPORT(add_rows);
HWY_EXPORT(convert);
HWY_EXPORT(scale);
HWY_EXPORT(add_scaled);
HWY_EXPORT(dot);
HWY_EXPORT(update);

void copy(Values from, Values to, int64_t count) { HWY_DYNAMIC_DISPATCH(copy)(from, to, count); }

void add_rows(const Matrix& from, int64_t rows, int64_t columns, float* to) {
  HWY_DYNAMIC_DISPATCH(add_rows)(from, rows, columns, to);
}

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

void for_each_instruction_set(const std::function<void(const std::string&)>& work) {
  struct Restore {
    ~Restore() { hwy::SetSupportedTargetsForTest(0); }
  } const restore;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    work(hwy::TargetName(target));
  }
}

}  // namespace kindling::detail::simd
#endif

// Depthwise convolutions and max-pooling, on one image.
#include <kindling/engine/kernels/simd/detail/windows.hpp>

#include <limits>
#include <span>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/engine/kernels/simd/detail/windows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <kindling/engine/kernels/simd/detail/vectors-inl.hpp>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {
namespace {

// The pairs of one pixel.
struct Window {
  std::span<const Axis::Pair> rows;
  std::span<const Axis::Pair> columns;

  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    for (const Axis::Pair row : rows) {
      for (const Axis::Pair column : columns) visit(row.a + column.a, row.b + column.b);
    }
  }
};

// Calls `work(window, at)` for each pixel.
template <class Work>
HWY_INLINE void along_windows(const Windows& windows, const Work& work) {
  const auto pairs = [](const Axis& axis, size_t index) {
    return std::span(axis.pairs.data() + axis.starts[index], axis.pairs.data() + axis.starts[index + 1]);
  };
  int64_t at = 0;
  for (size_t row = 0; row + 1 < windows.rows.starts.size(); ++row) {
    const auto rows = pairs(windows.rows, row);
    for (size_t column = 0; column + 1 < windows.columns.starts.size(); ++column, at += windows.channels)
      work(Window{rows, pairs(windows.columns, column)}, at);
  }
}

template <class Value>
void sum_products(const Windows& windows, const Value* a, const Value* b, const float* bias, Values result,
                  bool accumulate) {
  const int64_t channels = windows.channels;
  along_windows(windows, [&](const Window& window, int64_t at) KINDLING_INLINED {
    const auto sum_vectors = [&](auto part, auto vectors) KINDLING_INLINED {
      std::array<Vector, vectors()> sums;
      const auto each_vector = [&](const auto& work) KINDLING_INLINED {
#pragma GCC unroll 4
        for (int v = 0; v < vectors(); ++v) work(part + v * width, sums[v]);
      };
      each_vector([&](auto own, Vector& sum) KINDLING_INLINED { sum = bias != nullptr ? own.load(bias) : all(0); });
      window.each([&](int64_t in_a, int64_t in_b) KINDLING_INLINED {
        each_vector([&](auto own, Vector& sum)
                        KINDLING_INLINED { sum = hn::MulAdd(own.load(a + in_a), own.load(b + in_b), sum); });
      });
      each_vector([&](auto own, Vector& sum) KINDLING_INLINED {
        (own + at).store(result, accumulate ? hn::Add(sum, (own + at).load(result)) : sum);
      });
    };
    int64_t first = 0;
    for (; first + 4 * width <= channels; first += 4 * width)
      sum_vectors(Span<true>{first}, std::integral_constant<int, 4>());
    for (; first + 2 * width <= channels; first += 2 * width)
      sum_vectors(Span<true>{first}, std::integral_constant<int, 2>());
    along(channels, [&](auto part) KINDLING_INLINED { sum_vectors(part, std::integral_constant<int, 1>()); }, first);
  });
}

void sum_window_products(const Windows& windows, Values a, Values b, const float* bias, Values result,
                         bool accumulate) {
  if (!a.is_narrow()) return sum_products(windows, a.floats(), b.floats(), bias, result, accumulate);
  sum_products(windows, static_cast<const Narrow*>(a.data), static_cast<const Narrow*>(b.data), bias, result,
               accumulate);
}

// As in LibTorch, the first of equal values wins, and so does a NaN.
void pool(const Windows& windows, Values input, const float* signs, Values result, Values taps) {
  along_windows(windows, [&](const Window& window, int64_t at) KINDLING_INLINED {
    along(windows.channels, [&](auto part) KINDLING_INLINED {
      const Vector sign = signs != nullptr ? hn::And(part.load(signs), hn::SignBit(d)) : all(0);
      Vector best = all(-std::numeric_limits<float>::infinity());
      Vector tap = hn::Set(d, static_cast<float>(window.rows[0].b + window.columns[0].b));
      window.each([&](int64_t place, int64_t number) KINDLING_INLINED {
        const Vector value = hn::Xor((part + place).load(input), sign);
        const auto is_better = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
        best = hn::IfThenElse(is_better, value, best);
        tap = hn::IfThenElse(is_better, hn::Set(d, static_cast<float>(number)), tap);
      });
      (part + at).store(result, hn::Xor(best, sign));
      (part + at).store(taps, tap);
    });
  });
}

void unpool(const Windows& windows, Values gradient, Values taps, const StatisticsGradient* statistics, Values input,
            Values result) {
  const StatisticsGradient shared = statistics != nullptr ? *statistics : StatisticsGradient();
  along_windows(windows, [&](const Window& window, int64_t at) KINDLING_INLINED {
    along(windows.channels, [&](auto part) KINDLING_INLINED {
      Vector sum = all(0);
      if (shared.mean != nullptr) {
        const Vector centred = hn::Sub((part + at).load(input), part.load(shared.mean));
        sum = hn::MulAdd(centred, part.load(shared.slope), part.load(shared.offset));
      }
      window.each([&](int64_t place, int64_t number) KINDLING_INLINED {
        const auto has_won = hn::Eq((part + place).load(taps), hn::Set(d, static_cast<float>(number)));
        sum = hn::Add(sum, hn::IfThenElseZero(has_won, (part + place).load(gradient)));
      });
      (part + at).store(result, sum);
    });
  });
}

}  // namespace
}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kindling::detail::simd {

HWY_EXPORT(sum_window_products);
HWY_EXPORT(pool);
HWY_EXPORT(unpool);

void sum_window_products(const Windows& windows, Values a, Values b, const float* bias, Values result,
                         bool accumulate) {
  HWY_DYNAMIC_DISPATCH(sum_window_products)(windows, a, b, bias, result, accumulate);
}

void pool(const Windows& windows, Values input, const float* signs, Values result, Values taps) {
  HWY_DYNAMIC_DISPATCH(pool)(windows, input, signs, result, taps);
}

void unpool(const Windows& windows, Values gradient, Values taps, const StatisticsGradient* statistics, Values input,
            Values result) {
  HWY_DYNAMIC_DISPATCH(unpool)(windows, gradient, taps, statistics, input, result);
}

}  // namespace kindling::detail::simd
#endif

// Max-pooling, on one image.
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

// What one pixel is made of.
struct Window {
  std::span<const Meeting> rows;
  std::span<const Meeting> columns;

  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    for (const Meeting row : rows) {
      for (const Meeting column : columns) visit(row.place + column.place, row.tap + column.tap);
    }
  }
};

// Calls `work(window, at)` for each pixel.
template <class Work>
HWY_INLINE void along_windows(const Windows& windows, const Work& work) {
  int64_t at = 0;
  for (const auto& rows : windows.rows) {
    for (const auto& columns : windows.columns) {
      work(Window{rows, columns}, at);
      at += windows.channels;
    }
  }
}

// As in LibTorch, the first of equal values wins, and so does a NaN.
void pool(const Windows& windows, Values input, const float* signs, Values result, Values taps) {
  along_windows(windows, [&](const Window& window, int64_t at) KINDLING_INLINED {
    along(windows.channels, [&](auto part) KINDLING_INLINED {
      const Vector sign = signs != nullptr ? hn::And(part.load(signs), hn::SignBit(d)) : all(0);
      Vector best = all(-std::numeric_limits<float>::infinity());
      Vector tap = hn::Set(d, static_cast<float>(window.rows[0].tap + window.columns[0].tap));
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

HWY_EXPORT(pool);
HWY_EXPORT(unpool);

void pool(const Windows& windows, Values input, const float* signs, Values result, Values taps) {
  HWY_DYNAMIC_DISPATCH(pool)(windows, input, signs, result, taps);
}

void unpool(const Windows& windows, Values gradient, Values taps, const StatisticsGradient* statistics, Values input,
            Values result) {
  HWY_DYNAMIC_DISPATCH(unpool)(windows, gradient, taps, statistics, input, result);
}

}  // namespace kindling::detail::simd
#endif

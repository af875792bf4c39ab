// The innermost loops of depthwise convolutions.
#include <kindling/engine/kernels/simd/detail/depthwise.hpp>

#include <algorithm>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/engine/kernels/simd/detail/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <kindling/engine/kernels/simd/detail/vectors-inl.hpp>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {
namespace {

constexpr int most_results = 8;

// Memory to ask for, at one address for each step of the innermost loop.
struct Upcoming {
  const char* at;
  int64_t stride;
};

// Neighbouring results stay in registers, and share each load of the kernel.
template <int Results>
void slide_from(const Sliding sliding, int64_t first, Values result, Upcoming ahead) {
  for (; first + Results <= sliding.results; first += Results) {
    along(sliding.channels, [&](auto part) KINDLING_INLINED {
      std::array<Vector, Results> sums;
      const auto each = [&](const auto& work) KINDLING_INLINED {
#pragma GCC unroll 8
        for (int i = 0; i < Results; ++i) work(i, sums[i]);
      };
      const Vector bias = sliding.bias != nullptr ? part.load(sliding.bias) : all(0);
      each([&](int /*i*/, Vector& sum) KINDLING_INLINED { sum = bias; });
      for (const Sliding::Rows rows : sliding.rows) {
        const float* kernel = rows.kernel + part.at;
        const float* line = rows.line + first * sliding.shift + part.at;
        for (int64_t left = sliding.steps; left > 0; --left, kernel += sliding.kernel_step, line += sliding.line_step) {
          ask_for(ahead.at += ahead.stride);
          const Vector factor = hn::Load(d, kernel);
          each([&](int i, Vector& sum)
                   KINDLING_INLINED { sum = hn::MulAdd(factor, hn::Load(d, line + i * sliding.shift), sum); });
        }
      }
      const auto each_result = [&](const auto& work) KINDLING_INLINED {
        auto pixel = part + first * sliding.channels;
        each([&](int /*i*/, Vector& sum) KINDLING_INLINED {
          asm("" : "+r"(pixel.at));  // Or else GCC works out every address beforehand, and spills them.
          work(pixel, sum);
          pixel.at += sliding.channels;
        });
      };
      if (sliding.accumulate)
        each_result([&](auto pixel, Vector& sum) KINDLING_INLINED { sum = hn::Add(sum, pixel.load(result)); });
      each_result([&](auto pixel, Vector sum) KINDLING_INLINED { pixel.store(result, sum); });
    });
  }
  if constexpr (Results > 1) {
    if (first < sliding.results) slide_from<Results - 1>(sliding, first, result, ahead);
  }
}

void slide(const Sliding& sliding, Values result) {
  constexpr int64_t cache_line = 64;
  const int64_t blocks = pieces_of(sliding.results, most_results) * pieces_of(sliding.channels, width);
  const int64_t steps = std::max<int64_t>(blocks * std::ssize(sliding.rows) * sliding.steps, 1);
  slide_from<most_results>(sliding, 0, result,
                           {sliding.ahead.data(), std::min(cache_line, std::ssize(sliding.ahead) / steps)});
}

}  // namespace
}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kindling::detail::simd {

HWY_EXPORT(slide);

void slide(const Sliding& sliding, Values result) { HWY_DYNAMIC_DISPATCH(slide)(sliding, result); }

}  // namespace kindling::detail::simd
#endif

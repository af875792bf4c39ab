#pragma once

#include <vector>

#include <kindling/engine/kernels/simd/detail/norms.hpp>
#include <kindling/engine/kernels/simd/detail/values.hpp>

namespace kindling::detail::simd {

/// For each row or each column of a result: the pairs of places in two arrays that it is made of.
struct Axis {
  struct Pair {
    int64_t a;
    int64_t b;
  };

  std::vector<Pair> pairs;
  /// Where each one's pairs begin, and then their end.
  std::vector<int64_t> starts{0};
};

/// What makes each pixel of one channels-last result: all sums of a pair of its row and a pair of its column.
struct Windows {
  Axis rows;
  Axis columns;
  int64_t channels;
};

/// Sums the products of a and b, which have one type. That is a depthwise convolution, or either of its gradients.
/// `bias` may be null.
void sum_window_products(const Windows& windows, Values a, Values b, const float* bias, Values result, bool accumulate);

/// Takes the highest value of the input at a, or the lowest where `signs` is there and negative. `taps` gets its b.
void pool(const Windows& windows, Values input, const float* signs, Values result, Values taps);
/// Sums the gradients at a whose tap is b. With statistics, it adds their share of the gradient of `input`.
void unpool(const Windows& windows, Values gradient, Values taps, const StatisticsGradient* statistics, Values input,
            Values result);

}  // namespace kindling::detail::simd

#pragma once

#include <vector>

#include <kindling/engine/kernels/simd/detail/norms.hpp>
#include <kindling/engine/kernels/simd/detail/values.hpp>

namespace kindling::detail::simd {

/// A place in an image, as a distance in values, and the number of the tap by which it is met.
struct Meeting {
  int64_t place;
  int64_t tap;
};

/// For each row or each column of a result: what it is made of.
using Axis = std::vector<std::vector<Meeting>>;

/// What makes each pixel of one channels-last result: all sums of a meeting of its row and one of its column.
struct Windows {
  Axis rows;
  Axis columns;
  int64_t channels;
};

/// Takes the highest value of each window, or the lowest where `signs` is there and negative. `taps` gets its tap.
void pool(const Windows& windows, Values input, const float* signs, Values result, Values taps);
/// Sums the gradients at the places whose tap has won. With statistics, it adds their share of the gradient of `input`.
void unpool(const Windows& windows, Values gradient, Values taps, const StatisticsGradient* statistics, Values input,
            Values result);

}  // namespace kindling::detail::simd

#pragma once

#include <array>

#include <kindling/engine/kernels/simd/detail/values.hpp>

namespace kindling::detail::simd {

/// Winograd's method turns a 3 x 3 convolution of a square of `side` outputs into (side + 2)^2 products of matrices,
/// one for each point of a square. Each of these transforms takes one square of vectors to another, in float32.
enum class Transform {
  /// From a square of inputs, to points.
  input,
  /// From the 3 x 3 weights, to points.
  weights,
  /// From points, to a square of outputs.
  output,
  /// The transposes of the last two.
  output_gradient,
  weights_gradient,
};

/// A square of places, each with a run of values. Only the rows and columns from `first` up to `end` exist: the others
/// read as zeros, and are not written.
struct Square {
  /// Of the place (0, 0), which need not exist.
  int64_t origin;
  int64_t row_stride;
  int64_t column_stride;
  std::array<int64_t, 2> first{0, 0};
  std::array<int64_t, 2> end{8, 8};
};

/// One transform of `squares` squares, with `count` values at each place. The points of one square are `point_stride`
/// apart, and the squares `points_step`, or in the other array `step`.
struct Transformation {
  Transform transform;
  /// 2, 3 or 4.
  int64_t side;
  int64_t count;
  float* array;
  Square square;
  float* points;
  int64_t point_stride;
  int64_t squares = 1;
  int64_t step = 0;
  int64_t points_step = 0;
  /// How far on in the array lie the values that are needed next.
  int64_t ahead = 0;
  /// For a transform from points: a run of values to add at each place, or whether to add to what is there.
  const float* bias = nullptr;
  bool accumulate = false;
};

/// The runs of the points are padded to a multiple of `lanes`.
void transform(const Transformation& transformation);

}  // namespace kindling::detail::simd

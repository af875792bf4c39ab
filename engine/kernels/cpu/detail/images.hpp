#pragma once

#include <array>

#include <ATen/core/Tensor.h>

#include <kindling/engine/kernels/simd/detail/values.hpp>

// What the kernels on images share. They all work on channels-last memory.
namespace kindling::detail::kernels {

inline constexpr at::MemoryFormat channels_last = at::MemoryFormat::ChannelsLast;

/// How a window slides along one dimension.
struct Slide {
  int64_t inputs;
  int64_t taps;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t outputs = (inputs + 2 * padding - dilation * (taps - 1) - 1 + stride) / stride;

  /// It may lie in the padding.
  [[nodiscard]] int64_t input_at(int64_t output, int64_t tap) const {
    return output * stride - padding + tap * dilation;
  }
};

/// Down the rows, and along the columns.
using Slides = std::array<Slide, 2>;

/// From an operator's arguments, each of which has a value for each dimension or one for all. Images with three
/// dimensions have one row. Nothing if the arguments are not valid.
[[nodiscard]] std::optional<Slides> slides_of(at::IntArrayRef images, at::IntArrayRef taps, at::IntArrayRef stride,
                                              at::IntArrayRef padding, at::IntArrayRef dilation);

/// Copies a contiguous stack of matrices, and transposes each.
void transpose_each(simd::Values from, simd::Values to, int64_t matrices, int64_t rows, int64_t columns);

/// The images, or a channels-last copy of them. With three dimensions, they get a fourth.
[[nodiscard]] at::Tensor as_channels_last(const at::Tensor& images);

/// Has `write` fill channels-last memory, from which it copies to dense images if they have another layout.
void write_channels_last(const at::Tensor& images, c10::function_ref<void(const at::Tensor&)> write);

/// The values of one of a batch's images.
[[nodiscard]] simd::Values image_of(const at::Tensor& images, int64_t index);

}  // namespace kindling::detail::kernels

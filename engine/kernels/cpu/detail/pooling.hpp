#pragma once

#include <kindling/engine/kernels/cpu/detail/images.hpp>
#include <kindling/engine/kernels/simd/detail/norms.hpp>

namespace kindling::detail::kernels {

/// Max-pooling of channels-last images, which notes the tap that gave each output.
struct Pooling {
  Slides slides;

  /// From the arguments of `max_pool2d`. Nothing unless the kernels can do that.
  [[nodiscard]] static std::optional<Pooling> of(at::IntArrayRef images, at::IntArrayRef kernel_size,
                                                 at::IntArrayRef stride, at::IntArrayRef padding);

  [[nodiscard]] at::DimVector shape_for(const at::Tensor& images) const {
    return {images.size(0), images.size(1), slides[0].outputs, slides[1].outputs};
  }

  // As simd::pool and simd::unpool.
  void forward(const at::Tensor& input, const float* signs, const at::Tensor& output, const at::Tensor& taps) const;
  void backward(const at::Tensor& gradient, const at::Tensor& taps, const simd::StatisticsGradient* statistics,
                const at::Tensor& input, const at::Tensor& result) const;
};

}  // namespace kindling::detail::kernels

#include <kindling/engine/kernels/cpu/detail/convolution.hpp>
#include <kindling/engine/kernels/cpu/detail/sums.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>

namespace kindling::detail::kernels {
namespace {

int64_t taps_of(const Slides& slides) { return slides[0].taps * slides[1].taps; }

// From the images `given`, which are at the place `from`, to those at the place `to`.
void convolve_each_channel(const Slides& slides, const at::Tensor& given, Place from, const at::Tensor& weight,
                           const at::Tensor& bias, const at::Tensor& result, Place to) {
  const int64_t channels = given.size(1);
  const at::Tensor taps = host_tensor({taps_of(slides), channels}, weight.scalar_type());
  transpose_each(values_of(weight), values_of(taps), 1, channels, taps_of(slides));
  const simd::Windows windows = windows_of(slides, to, from, Place::tap, channels, channels);
  in_parallel(given.size(0), result.numel() / result.size(0) * 4, [&](int64_t first, int64_t end) {
    for (int64_t index = first; index < end; ++index) {
      simd::sum_window_products(windows, image_of(given, index), values_of(taps), floats_of(bias),
                                image_of(result, index),
                                /*accumulate=*/false);
    }
  });
}

void depthwise_forward(const Slides& slides, const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                       const at::Tensor& output) {
  convolve_each_channel(slides, input, Place::input, weight, bias, output, Place::output);
}

void depthwise_input_gradient(const Slides& slides, const at::Tensor& gradient, const at::Tensor& weight,
                              const at::Tensor& result) {
  convolve_each_channel(slides, gradient, Place::output, weight, {}, result, Place::input);
}

// Each thread sums over its own images.
void depthwise_weight_gradient(const Slides& slides, const at::Tensor& gradient, const at::Tensor& input,
                               const at::Tensor& result) {
  const int64_t images = input.size(0);
  const int64_t channels = input.size(1);
  const int64_t workers = std::min(images, free_threads());
  const at::Tensor parts = host_tensor({workers + 1, result.numel()});
  const simd::Windows windows = windows_of(slides, Place::tap, Place::output, Place::input, channels, channels);
  on_workers(workers, [&](int64_t worker) {
    const int64_t first = images * worker / workers;
    for (int64_t index = first; index < images * (worker + 1) / workers; ++index) {
      simd::sum_window_products(windows, image_of(gradient, index), image_of(input, index), nullptr,
                                image_of(parts, worker),
                                /*accumulate=*/index > first);
    }
  });
  sum_rows(values_of(parts), workers, result.numel(), image_of(parts, workers));
  transpose_each(image_of(parts, workers), values_of(result), 1, taps_of(slides), channels);
}

}  // namespace

const ConvolutionMethod depthwise{depthwise_forward, depthwise_input_gradient, depthwise_weight_gradient};

}  // namespace kindling::detail::kernels

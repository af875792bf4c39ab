// Max-pooling, and the mean of each channel.
#include <kindling/engine/kernels/cpu/detail/pooling.hpp>

#include <ATen/ops/max_pool2d.h>

#include <kindling/engine/kernels/cpu/detail/derivative.hpp>
#include <kindling/engine/kernels/cpu/detail/entries.hpp>
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/windows.hpp>

namespace kindling::detail::kernels {
namespace {

// For each output the inputs that meet it, or for each input the outputs, which lie `size` apart, with their taps.
simd::Axis axis_of(const Slide& slide, bool of_inputs, int64_t size, int64_t tap_size) {
  simd::Axis axis(of_inputs ? slide.inputs : slide.outputs);
  for (int64_t output = 0; output < slide.outputs; ++output) {
    for (int64_t tap = 0; tap < slide.taps; ++tap) {
      if (const int64_t input = slide.input_at(output, tap); input >= 0 && input < slide.inputs)
        axis[of_inputs ? input : output].push_back({(of_inputs ? output : input) * size, tap * tap_size});
    }
  }
  return axis;
}

simd::Windows windows_of(const Slides& slides, int64_t channels, bool of_inputs) {
  const Slide& across = slides[1];
  return {axis_of(slides[0], of_inputs, (of_inputs ? across.outputs : across.inputs) * channels, across.taps),
          axis_of(across, of_inputs, channels, 1), channels};
}

// The number of a tap is stored as bfloat16.
constexpr int64_t most_pooled_taps = 256;

Pooling pooling_in(const Call& call, at::IntArrayRef images) {
  return Pooling::of(images, call[1].toDimVector(), call[2].toDimVector(), call[3].toDimVector()).value();
}

Kernel max_pool_forward(Call& call) {
  const Tensor input = call.tensor(0);
  const Pooling pooling = pooling_in(call, input.sizes());
  const Tensor output = call.result(pooling.shape_for(input), input.scalar_type(), channels_last);
  return [=, taps = call.result(output.sizes(), at::kBFloat16, channels_last)] {
    pooling.forward(input, nullptr, output, taps);
  };
}

Kernel max_pool_backward(Call& call) {
  const Tensor gradient = call.tensor(0);
  const at::DimVector shape = call[4].toDimVector();
  return [=, pooling = pooling_in(call, shape), taps = call.tensor(5),
          result = call.result(shape, gradient.scalar_type(), channels_last)] {
    pooling.backward(as_channels_last(gradient), taps, nullptr, {}, result);
  };
}

bool are_channels_last_images(const Tensor& images) {
  return is_plain(images) && images.dim() == 4 && images.is_contiguous(channels_last) && !images.is_contiguous();
}

Tensor whole_max_pool(const Call& call) {
  const Tensor input = call.tensor(0);
  const std::array options{call[1].toIntVector(), call[2].toIntVector(), call[3].toIntVector()};
  const auto is_one = [](int64_t dilation) { return dilation == 1; };
  if (!are_channels_last_images(input) || !std::ranges::all_of(call[4].toDimVector(), is_one) || call[5].toBool() ||
      !Pooling::of(input.sizes(), options[0], options[1], options[2]))
    return {};
  return with_derivative({input},
                         [&] { return run("kindling::max_pool", {input, options[0], options[1], options[2]}); },
                         {[=](const Tensor& gradient, const Tensors& in, const Tensors& kept) {
                            return run("kindling::max_pool_backward",
                                       {gradient, options[0], options[1], options[2], in[0].sizes(), kept[0]});
                          },
                          [=](const Tensors& in, const Tensors& /*kept*/) {
                            return at::max_pool2d(in[0], options[0], options[1], options[2]);
                          }});
}

// LibTorch would write the gradient out as contiguous images, which the layers before would have to rearrange.
Tensor mean_of_channels(const Call& call) {
  const Tensor input = call.tensor(0);
  if (!are_channels_last_images(input) || !call[1].isIntList() || !call[3].isNone()) return {};
  at::DimVector dimensions = call[1].toDimVector();
  for (int64_t& dim : dimensions) dim += dim < 0 ? 4 : 0;
  if (!std::ranges::is_permutation(dimensions, std::array{2, 3})) return {};
  const auto forward = [&] {
    const OwnKernels off(false);
    return Tensors{input.mean(call[1].toDimVector(), call[2].toBool())};
  };
  const auto backward = [shape = input.sizes().vec()](const Tensor& gradient, const Tensors& /*inputs*/,
                                                      const Tensors& /*kept*/) {
    return Tensors{gradient.div(shape[2] * shape[3]).reshape({shape[0], shape[1], 1, 1}).expand(shape)};
  };
  return with_derivative({input}, forward, {.backward = backward, .needs_first_input = false});
}

}  // namespace

std::optional<Pooling> Pooling::of(at::IntArrayRef images, at::IntArrayRef kernel_size, at::IntArrayRef stride,
                                   at::IntArrayRef padding) {
  const auto slides = slides_of(images, kernel_size, stride.empty() ? kernel_size : stride, padding, {1});
  const auto covers_an_input = [](const Slide& each) { return 2 * each.padding <= each.taps; };
  if (!slides || (*slides)[0].taps * (*slides)[1].taps > most_pooled_taps ||
      !std::ranges::all_of(*slides, covers_an_input))
    return std::nullopt;
  return Pooling{*slides};
}

void Pooling::forward(const Tensor& input, const float* signs, const Tensor& output, const Tensor& taps) const {
  const simd::Windows windows = windows_of(slides, input.size(1), /*of_inputs=*/false);
  in_parallel(input.size(0), input.numel() / input.size(0), [&](int64_t first, int64_t end) {
    for (int64_t index = first; index < end; ++index)
      simd::pool(windows, image_of(input, index), signs, image_of(output, index), image_of(taps, index));
  });
}

void Pooling::backward(const Tensor& gradient, const Tensor& taps, const simd::StatisticsGradient* statistics,
                       const Tensor& input, const Tensor& result) const {
  const simd::Windows windows = windows_of(slides, result.size(1), /*of_inputs=*/true);
  in_parallel(result.size(0), result.numel() / result.size(0), [&](int64_t first, int64_t end) {
    for (int64_t index = first; index < end; ++index) {
      simd::unpool(windows, image_of(gradient, index), image_of(taps, index), statistics, image_of(input, index),
                   image_of(result, index));
    }
  });
}

Entries pooling_entries() {
  return {{.name = "aten::max_pool2d", .whole = whole_max_pool},
          {.name = "aten::mean.dim", .whole = mean_of_channels},
          {"kindling::max_pool(Tensor input, int[] kernel_size, int[] stride, int[] padding) -> (Tensor, Tensor)",
           max_pool_forward},
          {"kindling::max_pool_backward(Tensor gradient, int[] kernel_size, int[] stride, int[] padding, int[] shape, "
           "Tensor taps) -> Tensor",
           max_pool_backward}};
}

}  // namespace kindling::detail::kernels

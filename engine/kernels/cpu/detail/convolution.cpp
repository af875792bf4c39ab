// Convolutions in one and two dimensions: which method takes a call, and the layouts of its results.
#include <kindling/engine/kernels/cpu/detail/convolution.hpp>

#include <kindling/engine/kernels/cpu/detail/derivative.hpp>
#include <kindling/engine/kernels/cpu/detail/entries.hpp>
#include <kindling/engine/kernels/cpu/detail/multiply.hpp>
#include <kindling/engine/kernels/cpu/detail/sums.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/matrix.hpp>

namespace kindling::detail::kernels {
namespace {

struct Convolution {
  const ConvolutionMethod* method;
  Slides slides;
  at::DimVector output_shape;
  /// As LibTorch's results have it, since a model may take views of them.
  at::MemoryFormat format;
};

const ConvolutionMethod* method_for(const Tensor& input, const Tensor& weight, const Slides& slides, int64_t groups) {
  const int64_t channels = input.size(1);
  // With few channels in a group, gathering the patches takes longer than LibTorch's whole convolution.
  if (groups > 1) return groups == channels && groups == weight.size(0) ? &depthwise : nullptr;
  if (leaves_products_to_libtorch(input.scalar_type())) return nullptr;
  // Where the processor multiplies bfloat16, LibTorch's oneDNN reads a large image without gathering its patches.
  const bool is_sliding = slides[0].taps > 1 && slides[0].stride == 1 && slides[0].outputs * slides[1].outputs >= 128;
  if (input.scalar_type() == at::kBFloat16 && is_sliding && input.is_contiguous(channels_last) &&
      simd::multiplies_pairs())
    return nullptr;
  const auto is_three_by_three = [](const Slide& each) {
    return each.taps == 3 && each.stride == 1 && each.dilation == 1 && each.padding <= 2 && each.outputs > 1;
  };
  // Its transforms cost as much as products with some tens of channels or pixels.
  const bool pays_off =
      std::min(channels, weight.size(0)) >= 32 && input.size(0) * slides[0].outputs * slides[1].outputs >= 128;
  return input.scalar_type() == at::kFloat && pays_off && std::ranges::all_of(slides, is_three_by_three) ? &winograd
                                                                                                         : &by_patches;
}

// The forward and the backward operator have the same options, from the stride on.
std::optional<Convolution> convolution_of(const Tensor& input, const Tensor& weight,
                                          c10::ArrayRef<c10::IValue> options) {
  const int64_t groups = options[5].toInt();
  if (!is_plain(input) || !is_plain(weight, input.scalar_type()) || (input.dim() != 3 && input.dim() != 4) ||
      weight.dim() != input.dim() || options[3].toBool() || weight.size(1) * groups != input.size(1))
    return std::nullopt;
  const auto slides = slides_of(input.sizes(), weight.sizes().slice(2), options[0].toDimVector(),
                                options[1].toDimVector(), options[2].toDimVector());
  const ConvolutionMethod* method = slides ? method_for(input, weight, *slides, groups) : nullptr;
  if (method == nullptr) return std::nullopt;
  at::DimVector shape{input.size(0), weight.size(0), (*slides)[0].outputs, (*slides)[1].outputs};
  if (input.dim() == 3) shape.erase(shape.begin() + 2);
  const bool is_last =
      input.suggest_memory_format() == channels_last || weight.suggest_memory_format() == channels_last;
  return Convolution{method, *slides, shape, is_last ? channels_last : at::MemoryFormat::Contiguous};
}

Tensor dense_weight(const Tensor& weight) {
  const Tensor given = weight.dim() == 3 ? weight.unsqueeze(2) : weight;
  return given.is_contiguous(channels_last) ? given : given.contiguous();
}

Kernel convolution_forward(Call& call) {
  const Tensor input = call.tensor(0);
  const Tensor weight = call.tensor(1);
  const Tensor bias = call.tensor(2);
  const auto found = convolution_of(input, weight, call.arguments().slice(3));
  if (!found ||
      (bias.defined() && (!is_plain(bias, input.scalar_type()) || bias.sizes() != weight.sizes().slice(0, 1))))
    return {};
  return [=, how = *found, output = call.result(found->output_shape, input.scalar_type(), found->format)] {
    write_channels_last(output, [&](const Tensor& images) {
      how.method->forward(how.slides, as_channels_last(input), dense_weight(weight),
                          bias.defined() ? bias.to(at::kFloat).contiguous() : bias, images);
    });
  };
}

Kernel convolution_backward(Call& call) {
  const Tensor gradient = call.tensor(0);
  const Tensor input = call.tensor(1);
  const Tensor weight = call.tensor(2);
  const auto found = convolution_of(input, weight, call.arguments().slice(4));
  const at::ScalarType dtype = input.scalar_type();
  if (!found || !is_plain(gradient, dtype) || gradient.sizes() != at::IntArrayRef(found->output_shape)) return {};
  const c10::List<bool> wanted = call[10].toBoolList();
  // The gradient of so few channels would fill only a part of each vector.
  if (wanted[0] && found->method == &by_patches && input.size(1) < simd::lanes / 2 && gradient.numel() > 1 << 16)
    return {};
  const Tensor of_input = wanted[0] ? call.result(input.sizes(), dtype, found->format) : call.result_is({});
  const Tensor of_weight =
      wanted[1] ? call.result(weight.sizes(), dtype, weight.suggest_memory_format()) : call.result_is({});
  const Tensor of_bias = wanted[2] ? call.result({weight.size(0)}, dtype) : call.result_is({});
  return [=, how = *found] {
    const Tensor given = as_channels_last(gradient);
    if (of_bias.defined())
      sum_rows(values_of(given), given.numel() / of_bias.numel(), of_bias.numel(), values_of(of_bias));
    if (of_weight.defined())
      how.method->weight_gradient(how.slides, given, as_channels_last(input), dense_weight(of_weight));
    if (!of_input.defined()) return;
    write_channels_last(of_input, [&](const Tensor& images) {
      how.method->input_gradient(how.slides, given, dense_weight(weight), images);
    });
  };
}

Kernel channels_last_copy(Call& call) {
  const Tensor images = call.tensor(0);
  return [=, copy = call.result(images.sizes(), images.scalar_type(), channels_last)] {
    transpose_each(values_of(images), values_of(copy), images.size(0), images.size(1), images.size(2) * images.size(3));
  };
}

// Images with one channel or one pixel fit both layouts. Their strides then say which one later results get.
Tensor to_channels_last(const Call& call) {
  const Tensor images = call.tensor(0);
  if (!is_plain(images) || images.dim() != 4) return {};
  if (!images.is_contiguous() || images.is_contiguous(channels_last)) return images.to(channels_last);
  const auto as_it_is = [](const Tensor& gradient, const Tensors& /*inputs*/, const Tensors& /*kept*/) {
    return Tensors{gradient};
  };
  return with_derivative({images}, [&] { return run("kindling::channels_last", {images}); },
                         {.backward = as_it_is, .needs_first_input = false});
}

}  // namespace

Entries convolution_entries() {
  return {{"aten::convolution", convolution_forward},
          {"aten::convolution_backward", convolution_backward},
          {.name = "kindling_fused::channels_last", .whole = to_channels_last},
          {"kindling::channels_last(Tensor images) -> Tensor", channels_last_copy}};
}

}  // namespace kindling::detail::kernels

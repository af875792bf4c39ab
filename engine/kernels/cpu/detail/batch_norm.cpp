// BatchNorm on rows or on channels-last images, together with the residual sum, the activation and the max-pooling
// after it. Pooling comes first, as it picks the same pixels before a rising function as after it.
#include <cmath>
#include <map>

#include <kindling/engine/device/detail/interception.hpp>
#include <kindling/engine/kernels/cpu/detail/derivative.hpp>
#include <kindling/engine/kernels/cpu/detail/entries.hpp>
#include <kindling/engine/kernels/cpu/detail/fusions.hpp>
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>
#include <kindling/engine/kernels/cpu/detail/pooling.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/arrays.hpp>

namespace kindling::detail::kernels {
namespace {

// The rows of the tensor `statistics`, each with a value per channel.
enum StatisticsRow { mean_row, scale_row, bias_row, inverse_deviation_row, statistics_rows };

std::optional<simd::Curve> curve_named(const std::string& name) {
  using enum simd::Curve;
  static const std::map<std::string, simd::Curve> curves{
      {"identity", identity}, {"relu", relu}, {"relu6", relu6}, {"hardswish", hardswish}, {"silu", silu}};
  const auto found = curves.find(name);
  return found != curves.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Pooling> pooling_of(const BatchNormBlock& block) {
  if (block.kernel_size.empty()) return std::nullopt;
  return Pooling::of(block.input.sizes(), block.kernel_size, block.stride, block.padding);
}

Tensor with_channels_last(const Tensor& values) {
  return values.defined() && values.dim() == 4 ? as_channels_last(values)
                                               : (values.defined() ? values.contiguous() : values);
}

at::MemoryFormat format_of(const Tensor& input) {
  return input.dim() == 4 && !input.is_contiguous() ? channels_last : at::MemoryFormat::Contiguous;
}

// A batch's pixels, in pieces whose size does not depend on the number of threads.
class Pixels {
 public:
  Pixels(const Tensor& input, const Tensor& residual, const BatchNormBlock& block, const Tensor& statistics)
      : channels_(input.size(1)),
        piece_(std::max<int64_t>(16, 16384 / channels_)),
        all_{input.numel() / channels_,
             channels_,
             values_of(input),
             values_of(residual),
             curve_named(block.activation).value(),
             floats_of(statistics) + mean_row * channels_,
             floats_of(statistics) + scale_row * channels_,
             floats_of(statistics) + bias_row * channels_} {}

  /// Calls `work(piece, at)`, where `at` is the offset of the piece's values.
  void each(c10::function_ref<void(const simd::NormBlock&, int64_t)> work) const {
    in_parallel(simd::pieces_of(all_.pixels, piece_), piece_ * channels_, [&](int64_t first, int64_t end) {
      for (int64_t pixel = first * piece_; pixel < end * piece_; pixel += piece_) {
        simd::NormBlock piece = all_;
        piece.pixels = std::min(piece_, all_.pixels - pixel);
        piece.input = all_.input + pixel * channels_;
        piece.residual = all_.residual + pixel * channels_;
        work(piece, pixel * channels_);
      }
    });
  }

  /// Two sums for each channel, to which `add` adds one piece. Only a piece is summed in float32.
  [[nodiscard]] std::vector<std::array<double, 2>> sums(
      c10::function_ref<void(const simd::NormBlock&, int64_t, float*, float*)> add) const {
    std::vector<float> parts(simd::pieces_of(all_.pixels, piece_) * 2 * channels_);
    each([&](const simd::NormBlock& piece, int64_t at) {
      float* const own = &parts[at / piece_ * 2];
      add(piece, at, own, own + channels_);
    });
    std::vector<std::array<double, 2>> totals(channels_);
    for (const float* part = parts.data(); part < parts.data() + parts.size(); part += 2 * channels_) {
      for (int64_t channel = 0; channel < channels_; ++channel) {
        totals[channel][0] += part[channel];
        totals[channel][1] += part[channels_ + channel];
      }
    }
    return totals;
  }

 private:
  int64_t channels_;
  int64_t piece_;
  simd::NormBlock all_;
};

// Writes the mean, and returns the variance. Squares are summed around a rough mean, so that the variance does not
// vanish in their rounding.
std::vector<double> batch_moments(const BatchNormBlock& block, const Tensor& statistics) {
  const int64_t channels = block.input.size(1);
  const int64_t count = block.input.numel() / channels;
  const int64_t samples = std::min<int64_t>(count, 61);
  float* const mean = floats_of(statistics);
  std::fill_n(mean, statistics.numel(), 0.0F);
  simd::add_rows({values_of(block.input), count / samples * channels}, samples, channels, mean);
  simd::scale(mean, mean, channels, 1 / static_cast<float>(samples));
  const auto sums = Pixels(block.input, {}, block, statistics)
                        .sums([](const simd::NormBlock& piece, int64_t /*at*/, float* first, float* second) {
                          simd::add_moments(piece, first, second);
                        });
  std::vector<double> variance(channels);
  const auto pixels = static_cast<double>(count);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double correction = sums[channel][0] / pixels;
    mean[channel] = static_cast<float>(mean[channel] + correction);
    variance[channel] = std::abs(sums[channel][1] / pixels - correction * correction);
  }
  const auto move_towards = [&](float& running, double value) {
    running = static_cast<float>(block.momentum * value + (1 - block.momentum) * running);
  };
  for (int64_t channel = 0; block.running_mean.defined() && channel < channels; ++channel) {
    move_towards(floats_of(block.running_mean)[channel], mean[channel]);
    move_towards(floats_of(block.running_var)[channel], variance[channel] * pixels / (pixels - 1));
  }
  return variance;
}

void write_statistics(const BatchNormBlock& block, const Tensor& statistics) {
  const int64_t channels = block.input.size(1);
  const auto row = [&, first = floats_of(statistics)](StatisticsRow number) { return first + number * channels; };
  if (!block.training) std::copy_n(floats_of(block.running_mean), channels, row(mean_row));
  const std::vector<double> variance =
      block.training ? batch_moments(block, statistics)
                     : std::vector<double>(floats_of(block.running_var), floats_of(block.running_var) + channels);
  const float* const weight = floats_of(block.weight);
  const float* const bias = floats_of(block.bias);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double inverse_deviation = 1 / std::sqrt(variance[channel] + block.eps);
    row(inverse_deviation_row)[channel] = static_cast<float>(inverse_deviation);
    row(scale_row)[channel] = static_cast<float>((weight != nullptr ? weight[channel] : 1) * inverse_deviation);
    row(bias_row)[channel] = bias != nullptr ? bias[channel] : 0;
  }
}

Kernel batch_norm_forward(Call& call) {
  const auto block = BatchNormBlock::of(call.arguments());
  const auto pooling = pooling_of(block);
  const Tensor& input = block.input;
  const Tensor output = call.result(pooling ? pooling->shape_for(input) : at::DimVector(input.sizes()),
                                    input.scalar_type(), format_of(input));
  const Tensor statistics = call.result({statistics_rows, input.size(1)}, at::kFloat);
  const Tensor picked = pooling ? call.result_like(output) : call.result_is({});
  const Tensor taps = pooling ? call.result(output.sizes(), at::kBFloat16, channels_last) : call.result_is({});
  return [=] {
    write_statistics(block, statistics);
    if (pooling) pooling->forward(block.input, floats_of(block.weight), picked, taps);
    const Tensor residual = with_channels_last(block.residual);
    Pixels(pooling ? picked : block.input, residual, block, statistics)
        .each([&](const simd::NormBlock& piece, int64_t at) { simd::block_forward(piece, values_of(output) + at); });
  };
}

// After the block's arguments come the forward pass's other results, and the gradient.
Kernel batch_norm_backward(Call& call) {
  const auto block = BatchNormBlock::of(call.arguments());
  const int64_t channels = block.input.size(1);
  const Tensor of_input = call.result_like(block.input);
  const Tensor of_weight = block.weight.defined() ? call.result({channels}, at::kFloat) : call.result_is({});
  const Tensor of_bias = block.bias.defined() ? call.result({channels}, at::kFloat) : call.result_is({});
  const Tensor of_residual = block.residual.defined() ? call.result_like(block.input) : call.result_is({});
  return [=, pooling = pooling_of(block), statistics = call.tensor(13), picked = call.tensor(14),
          taps = call.tensor(15), gradient = call.tensor(16)] {
    const Tensor given = with_channels_last(gradient);
    const Tensor residual = with_channels_last(block.residual);
    const Pixels pixels(pooling ? picked : block.input, residual, block, statistics);
    const auto sums = pixels.sums([&](const simd::NormBlock& piece, int64_t at, float* first, float* second) {
      simd::add_block_gradients(piece, values_of(given) + at, first, second);
    });

    const float* const figures = floats_of(statistics);
    const int64_t count = block.input.numel() / channels;
    std::vector<float> terms(3 * channels);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const double inverse_deviation = figures[inverse_deviation_row * channels + channel];
      const double share = block.training ? -figures[scale_row * channels + channel] / static_cast<double>(count) : 0;
      if (of_weight.defined()) floats_of(of_weight)[channel] = static_cast<float>(sums[channel][1] * inverse_deviation);
      if (of_bias.defined()) floats_of(of_bias)[channel] = static_cast<float>(sums[channel][0]);
      terms[channel] = static_cast<float>(share * sums[channel][1] * inverse_deviation * inverse_deviation);
      terms[channels + channel] = static_cast<float>(share * sums[channel][0]);
    }
    const simd::StatisticsGradient shared{figures, terms.data(), &terms[channels]};
    const simd::StatisticsGradient none{figures, &terms[2 * channels], &terms[2 * channels]};
    const Tensor reaching = pooling ? host_tensor(picked.sizes()) : of_input;
    pixels.each([&](const simd::NormBlock& piece, int64_t at) {
      simd::block_backward(piece, values_of(given) + at, pooling ? none : shared, values_of(reaching) + at,
                           values_of(of_residual) + at);
    });
    if (pooling) pooling->backward(reaching, taps, &shared, block.input, of_input);
  };
}

bool can_fuse(const BatchNormBlock& block) {
  const Tensor& input = block.input;
  if (!is_plain(input) || (input.dim() != 2 && input.dim() != 4) ||
      !input.is_contiguous(input.dim() == 4 ? channels_last : at::MemoryFormat::Contiguous) ||
      (block.training && input.numel() == input.size(1)) || !curve_named(block.activation) || !(block.eps > 0))
    return false;
  // Such images fit both layouts, and their vectors would be nearly empty.
  if (input.size(1) == 1) return false;
  const auto is_per_channel = [&](const Tensor& each) {
    return !each.defined() ||
           (is_plain(each, at::kFloat) && each.is_contiguous() && each.sizes() == input.sizes().slice(1, 1));
  };
  const bool has_statistics = block.running_mean.defined();
  if (!std::ranges::all_of(std::array{block.weight, block.bias, block.running_mean, block.running_var},
                           is_per_channel) ||
      has_statistics != block.running_var.defined() || (!has_statistics && !block.training))
    return false;
  if (block.residual.defined())
    return block.kernel_size.empty() && is_plain(block.residual, input.scalar_type()) &&
           block.residual.sizes() == input.sizes();
  const bool is_rising = block.activation != "hardswish" && block.activation != "silu";
  return block.kernel_size.empty() || (is_rising && input.dim() == 4 && pooling_of(block));
}

Tensor whole_batch_norm(const Call& call) {
  const auto given = BatchNormBlock::of(call.arguments());
  if (!can_fuse(given) || c10::impl::tls_is_dispatch_key_included(interception_key)) return {};
  // The block holds none of the tensors that autograd saves. In training, the statistics are updated only once.
  BatchNormBlock options = given;
  options.input = options.weight = options.bias = options.residual = Tensor();
  if (given.training) options.running_mean = options.running_var = Tensor();
  const auto with = [options](const Tensors& in) {
    BatchNormBlock block = options;
    std::tie(block.input, block.weight, block.bias, block.residual) = std::tie(in[0], in[1], in[2], in[3]);
    return block;
  };
  return with_derivative({given.input, given.weight, given.bias, given.residual},
                         [&] { return run("kindling::batch_norm", given.arguments()); },
                         {[with](const Tensor& gradient, const Tensors& in, const Tensors& kept) {
                            std::vector<c10::IValue> arguments = with(in).arguments();
                            arguments.insert(arguments.end(), {kept[0], kept[1], kept[2], gradient});
                            return run("kindling::batch_norm_backward", std::move(arguments));
                          },
                          [with](const Tensors& in, const Tensors& /*kept*/) { return with(in).plainly(); }});
}

}  // namespace

Entries batch_norm_entries() {
  return {{.name = "aten::batch_norm", .whole = whole_batch_norm},
          {.name = "kindling_fused::batch_norm_block", .whole = whole_batch_norm},
          {"kindling::batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!)? running_mean, "
           "Tensor(b!)? running_var, bool training, float momentum, float eps, Tensor? residual, str activation, "
           "int[] kernel_size, int[] stride, int[] padding) -> (Tensor, Tensor, Tensor, Tensor)",
           batch_norm_forward},
          {"kindling::batch_norm_backward(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, "
           "Tensor? running_var, bool training, float momentum, float eps, Tensor? residual, str activation, "
           "int[] kernel_size, int[] stride, int[] padding, Tensor statistics, Tensor? picked, Tensor? taps, "
           "Tensor gradient) -> (Tensor, Tensor, Tensor, Tensor)",
           batch_norm_backward}};
}

}  // namespace kindling::detail::kernels

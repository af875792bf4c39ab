#include <kindling/engine/kernels/cpu/detail/norm_block_kernels.hpp>

#include <cmath>

#include <kindling/engine/kernels/cpu/detail/simd.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>

namespace kindling::detail {
namespace {

constexpr int64_t min_values_per_worker = 32768;

// The rows of the tensor `statistics`, each with a value per channel.
enum StatisticsRow { mean_row, scale_row, bias_row, inverse_deviation_row, statistics_rows };

float* row_of(const at::Tensor& statistics, StatisticsRow row) {
  return statistics.data_ptr<float>() + row * statistics.size(1);
}

at::Tensor channels_last_tensor(at::IntArrayRef shape) {
  return at::detail::empty_cpu(shape, at::kFloat, /*pin_memory=*/false, at::MemoryFormat::ChannelsLast);
}

float* image_of(const at::Tensor& images, int64_t index) {
  return images.data_ptr<float>() + index * (images.numel() / images.size(0));
}

// Calls `work(index, image)` for each image of a batch, on LibTorch's threads.
template <class Work>
void for_each_image(const at::Tensor& input, const at::Tensor& statistics, int64_t window, const Work& work) {
  const int64_t images = input.size(0);
  const int64_t workers = std::clamp<int64_t>(input.numel() / min_values_per_worker, 1, at::get_num_threads());
  on_workers(workers, [&](int64_t worker) {
    for (int64_t index = images * worker / workers; index < images * (worker + 1) / workers; ++index) {
      work(index, simd::ImageBlock{.height = input.size(2),
                                   .width = input.size(3),
                                   .channels = input.size(1),
                                   .window = window,
                                   .input = image_of(input, index),
                                   .mean = row_of(statistics, mean_row),
                                   .scale = row_of(statistics, scale_row),
                                   .bias = row_of(statistics, bias_row)});
    }
  });
}

// Two sums for each channel, which each image adds to by itself.
class ImageSums {
 public:
  explicit ImageSums(const at::Tensor& input) : channels_(input.size(1)), sums_(2 * input.size(0) * channels_) {}

  double* first(int64_t image) { return &sums_[2 * image * channels_]; }
  double* second(int64_t image) { return first(image) + channels_; }

  /// Leaves the totals in the place of image 0.
  void add_up() {
    for (int64_t begin = 2 * channels_; begin < std::ssize(sums_); begin += 2 * channels_) {
      for (int64_t i = 0; i < 2 * channels_; ++i) sums_[i] += sums_[begin + i];
    }
  }

 private:
  int64_t channels_;
  std::vector<double> sums_;
};

// Squares are summed around a rough mean, so that the variance does not vanish in their rounding.
void write_rough_mean(const at::Tensor& input, float* mean) {
  const int64_t channels = input.size(1);
  const int64_t pixels = input.numel() / channels;
  const int64_t samples = std::min<int64_t>(pixels, 61);
  std::fill_n(mean, channels, 0.0F);
  for (int64_t sample = 0; sample < samples; ++sample) {
    simd::add_scaled(input.const_data_ptr<float>() + sample * pixels / samples * channels, mean, channels,
                     1 / static_cast<float>(samples));
  }
}

}  // namespace

bool has_norm_block_kernels() { return true; }

std::tuple<at::Tensor, at::Tensor, at::Tensor> norm_block_forward(const at::Tensor& input, const at::Tensor& weight,
                                                                  const at::Tensor& bias,
                                                                  const at::Tensor& running_mean,
                                                                  const at::Tensor& running_var, double momentum,
                                                                  double eps, int64_t window) {
  const int64_t channels = input.size(1);
  const auto count = static_cast<double>(input.size(0) * input.size(2) * input.size(3));
  const at::Tensor statistics = host_tensor({statistics_rows, channels});
  write_rough_mean(input, row_of(statistics, mean_row));
  ImageSums sums(input);
  for_each_image(input, statistics, window, [&](int64_t index, const simd::ImageBlock& image) {
    simd::add_moments(image, sums.first(index), sums.second(index));
  });
  sums.add_up();

  const auto move_towards = [&](float& running, double value) {
    running = static_cast<float>(momentum * value + (1 - momentum) * running);
  };
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double correction = sums.first(0)[channel] / count;
    const double mean = row_of(statistics, mean_row)[channel] + correction;
    const double variance = std::abs(sums.second(0)[channel] / count - correction * correction);
    const double inverse_deviation = 1 / std::sqrt(variance + eps);
    row_of(statistics, mean_row)[channel] = static_cast<float>(mean);
    row_of(statistics, scale_row)[channel] =
        static_cast<float>(weight.const_data_ptr<float>()[channel] * inverse_deviation);
    row_of(statistics, bias_row)[channel] = bias.const_data_ptr<float>()[channel];
    row_of(statistics, inverse_deviation_row)[channel] = static_cast<float>(inverse_deviation);
    move_towards(running_mean.data_ptr<float>()[channel], mean);
    move_towards(running_var.data_ptr<float>()[channel], variance * count / (count - 1));
  }

  const at::Tensor output =
      channels_last_tensor({input.size(0), channels, input.size(2) / window, input.size(3) / window});
  const at::Tensor picked = window > 1 ? channels_last_tensor(output.sizes()) : host_tensor({0});
  for_each_image(input, statistics, window, [&](int64_t index, const simd::ImageBlock& image) {
    simd::block_forward(image, image_of(output, index), window > 1 ? image_of(picked, index) : nullptr);
  });
  return {output, picked, statistics};
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> norm_block_backward(const at::Tensor& gradient, const at::Tensor& input,
                                                                   const at::Tensor& picked,
                                                                   const at::Tensor& statistics, int64_t window) {
  const int64_t channels = input.size(1);
  const auto count = static_cast<double>(input.size(0) * input.size(2) * input.size(3));
  const at::Tensor given = gradient.contiguous(at::MemoryFormat::ChannelsLast);
  const at::Tensor& winners = window > 1 ? picked : input;
  ImageSums sums(input);
  for_each_image(input, statistics, window, [&](int64_t index, const simd::ImageBlock& image) {
    simd::add_block_gradients(image, image_of(winners, index), image_of(given, index), sums.first(index),
                              sums.second(index));
  });
  sums.add_up();

  const at::Tensor weight_gradient = host_tensor({channels});
  const at::Tensor bias_gradient = host_tensor({channels});
  std::vector<float> slope(channels);
  std::vector<float> offset(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double scale = row_of(statistics, scale_row)[channel];
    const double inverse_deviation = row_of(statistics, inverse_deviation_row)[channel];
    const double normalized_product = sums.second(0)[channel] * inverse_deviation;
    weight_gradient.data_ptr<float>()[channel] = static_cast<float>(normalized_product);
    bias_gradient.data_ptr<float>()[channel] = static_cast<float>(sums.first(0)[channel]);
    slope[channel] = static_cast<float>(-scale * inverse_deviation * normalized_product / count);
    offset[channel] = static_cast<float>(-scale * sums.first(0)[channel] / count);
  }

  const at::Tensor input_gradient = channels_last_tensor(input.sizes());
  for_each_image(input, statistics, window, [&](int64_t index, const simd::ImageBlock& image) {
    simd::block_backward(image, image_of(winners, index), image_of(given, index), slope.data(), offset.data(),
                         image_of(input_gradient, index));
  });
  return {input_gradient, weight_gradient, bias_gradient};
}

}  // namespace kindling::detail

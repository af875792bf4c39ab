// Depthwise convolutions, a row at a time. Rows are copied with their padding, so that the loops know of no edge.
#include <kindling/engine/kernels/cpu/detail/convolution.hpp>
#include <kindling/engine/kernels/cpu/detail/sums.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/depthwise.hpp>
#include <kindling/engine/kernels/simd/detail/packing.hpp>

namespace kindling::detail::kernels {
namespace {

int64_t taps_of(const Slides& slides) { return slides[0].taps * slides[1].taps; }

// From the first tap to the last.
int64_t reach_of(const Slide& slide) { return (slide.taps - 1) * slide.dilation; }

// The last few rows that were read of some images, in float32, with zeros before, between and after their pixels.
class PaddedRows {
 public:
  struct Layout {
    int64_t length;
    int64_t before = 0;
    int64_t spacing = 1;
  };

  PaddedRows(const at::Tensor& images, int64_t kept, Layout layout)
      : values_(values_of(images)),
        channels_(images.size(1)),
        height_(images.size(2)),
        width_(images.size(3)),
        layout_(layout),
        held_(std::min(kept, height_), -1),
        memory_(host_tensor({std::ssize(held_), layout.length, pixel_})) {
    std::fill_n(floats_of(memory_), memory_.numel(), 0.0F);
  }

  [[nodiscard]] const float* row(int64_t image, int64_t row) {
    const int64_t slot = row % std::ssize(held_);
    const int64_t number = image * height_ + row;
    float* const line = floats_of(memory_) + slot * layout_.length * pixel_;
    if (std::exchange(held_[slot], number) != number) {
      newest_ = number;
      simd::pack_rows({{values_ + number * width_ * channels_, channels_}, width_, channels_, /*is_paired=*/false},
                      line + layout_.before * pixel_, layout_.spacing * pixel_);
    }
    return line;
  }

  /// The memory of the rows that follow the last one read.
  [[nodiscard]] std::span<const char> upcoming(int64_t rows) const {
    return {static_cast<const char*>((values_ + (newest_ + 1) * width_ * channels_).data),
            static_cast<size_t>(rows * width_ * channels_ * values_.value_bytes)};
  }

 private:
  simd::Values values_;
  int64_t channels_;
  int64_t pixel_ = simd::spread(channels_);
  int64_t height_;
  int64_t width_;
  Layout layout_;
  std::vector<int64_t> held_;
  int64_t newest_ = 0;
  at::Tensor memory_;
};

// Slides the taps along the rows of `given`, from pixel `start` of their layout on. `source(row, tap)` is the row that
// meets a row of the result, if any.
void slide_taps(const Slides& slides, const at::Tensor& given, PaddedRows::Layout layout, const at::Tensor& weight,
                const simd::Sliding& how, int64_t start, c10::function_ref<int64_t(int64_t, int64_t)> source,
                const at::Tensor& result) {
  const int64_t pixel = how.kernel_step;
  const at::Tensor taps = host_tensor({taps_of(slides), pixel});
  simd::pack_rows({{values_of(weight), 1, taps_of(slides)}, taps_of(slides), how.channels, /*is_paired=*/false},
                  floats_of(taps), pixel);
  const int64_t height = result.size(2);
  const int64_t row_size = how.results * how.channels;
  in_parallel(result.size(0) * height, 4 * row_size, [&](int64_t first, int64_t end) {
    PaddedRows lines(given, reach_of(slides[0]) + 1, layout);
    std::vector<simd::Sliding::Rows> rows;
    simd::Sliding sliding = how;
    for (int64_t row = first; row < end; ++row) {
      rows.clear();
      for (int64_t tap = 0; tap < slides[0].taps; ++tap) {
        if (const int64_t met = source(row % height, tap); met >= 0 && met < given.size(2))
          rows.push_back(
              {floats_of(taps) + tap * slides[1].taps * pixel, lines.row(row / height, met) + start * pixel});
      }
      sliding.rows = rows;
      sliding.ahead = lines.upcoming(simd::pieces_of(given.size(2), height));
      simd::slide(sliding, values_of(result) + row * row_size);
    }
  });
}

PaddedRows::Layout input_layout(const Slide& across) { return {across.inputs + 2 * across.padding, across.padding}; }

void depthwise_forward(const Slides& slides, const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                       const at::Tensor& output) {
  const Slide& across = slides[1];
  const int64_t pixel = simd::spread(input.size(1));
  slide_taps(
      slides, input, input_layout(across), weight,
      {.steps = across.taps,
       .kernel_step = pixel,
       .line_step = across.dilation * pixel,
       .results = across.outputs,
       .shift = across.stride * pixel,
       .channels = input.size(1),
       .bias = floats_of(bias)},
      /*start=*/0, [&](int64_t row, int64_t tap) { return slides[0].input_at(row, tap); }, output);
}

// The taps run backwards over the gradient, whose pixels lie a stride apart.
void depthwise_input_gradient(const Slides& slides, const at::Tensor& gradient, const at::Tensor& weight,
                              const at::Tensor& result) {
  const Slide& down = slides[0];
  const Slide& across = slides[1];
  const int64_t pixel = simd::spread(result.size(1));
  const int64_t before = reach_of(across);
  const auto source = [&](int64_t row, int64_t tap) {
    const int64_t place = row - down.input_at(0, tap);
    return place % down.stride == 0 ? place / down.stride : -1;
  };
  slide_taps(slides, gradient, {before + input_layout(across).length, before, across.stride}, weight,
             {.steps = across.taps,
              .kernel_step = pixel,
              .line_step = -across.dilation * pixel,
              .results = across.inputs,
              .shift = pixel,
              .channels = result.size(1)},
             before + across.padding, source, result);
}

// A few rows of the gradient at a time slide along the input. Each thread sums over its own images.
void depthwise_weight_gradient(const Slides& slides, const at::Tensor& gradient, const at::Tensor& input,
                               const at::Tensor& result) {
  const Slide& down = slides[0];
  const Slide& across = slides[1];
  const int64_t images = input.size(0);
  const int64_t channels = input.size(1);
  const int64_t pixel = simd::spread(channels);
  const int64_t band = simd::pieces_of(32, across.outputs);
  const int64_t workers = std::min(images, free_threads());
  const at::Tensor parts = host_tensor({workers + 1, result.numel()});
  on_workers(workers, [&](int64_t worker) {
    const simd::Values sums = image_of(parts, worker);
    std::fill_n(sums.floats(), result.numel(), 0.0F);
    PaddedRows kernels(gradient, band, {across.outputs});
    PaddedRows lines(input, (band - 1) * down.stride + reach_of(down) + 1, input_layout(across));
    std::vector<simd::Sliding::Rows> rows;
    simd::Sliding sliding{.steps = across.outputs,
                          .kernel_step = pixel,
                          .line_step = across.stride * pixel,
                          .results = across.taps,
                          .shift = across.dilation * pixel,
                          .channels = channels,
                          .accumulate = true};
    const auto add_band = [&](int64_t image, int64_t first, int64_t tap) {
      rows.clear();
      for (int64_t row = first; row < std::min(first + band, down.outputs); ++row) {
        if (const int64_t met = down.input_at(row, tap); met >= 0 && met < down.inputs)
          rows.push_back({kernels.row(image, row), lines.row(image, met)});
      }
      sliding.rows = rows;
      sliding.ahead = tap == 0 ? kernels.upcoming(band) : lines.upcoming(tap + 1 == down.taps ? band * down.stride : 0);
      simd::slide(sliding, sums + tap * across.taps * channels);
    };
    for (int64_t image = images * worker / workers; image < images * (worker + 1) / workers; ++image) {
      for (int64_t first = 0; first < down.outputs; first += band) {
        for (int64_t tap = 0; tap < down.taps; ++tap) add_band(image, first, tap);
      }
    }
  });
  sum_rows(values_of(parts), workers, result.numel(), image_of(parts, workers));
  transpose_each(image_of(parts, workers), values_of(result), 1, taps_of(slides), channels);
}

}  // namespace

const ConvolutionMethod depthwise{depthwise_forward, depthwise_input_gradient, depthwise_weight_gradient};

}  // namespace kindling::detail::kernels

#include <cstring>

#include <kindling/engine/kernels/cpu/detail/convolution.hpp>
#include <kindling/engine/kernels/cpu/detail/multiply.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>

namespace kindling::detail::kernels {
namespace {

// Copies `count` runs. For a few bytes, as in a first layer, calling memcpy would take longer than the copy.
template <size_t Word = 32>
void copy_runs(const char* from, int64_t from_stride, char* to, int64_t to_stride, int64_t count, size_t bytes) {
  if constexpr (Word > 2) {
    if (bytes < Word) return copy_runs<Word / 2>(from, from_stride, to, to_stride, count, bytes);
  }
  for (; count > 0; --count, from += from_stride, to += to_stride) {
    if (bytes > 4 * Word) {
      std::memcpy(to, from, bytes);
      continue;
    }
    for (size_t at = 0; at + Word < bytes; at += Word) std::memcpy(to + at, from + at, Word);
    std::memcpy(to + bytes - Word, from + bytes - Word, Word);
  }
}

// A matrix with a row for each output pixel, and a column for each tap and channel.
class Patches {
 public:
  Patches(const Slides& slides, const at::Tensor& images)
      : down_(slides[0]),
        across_(slides[1]),
        values_(values_of(images)),
        images_(images.size(0)),
        channels_(images.size(1)) {}
  Patches(const Patches&) = delete;
  Patches& operator=(const Patches&) = delete;

  [[nodiscard]] int64_t rows() const { return images_ * down_.outputs * across_.outputs; }
  [[nodiscard]] int64_t columns() const { return down_.taps * across_.taps * channels_; }
  [[nodiscard]] Factor factor() const {
    const auto is_itself = [](const Slide& each) {
      return each.taps == 1 && each.stride == 1 && each.padding == 0 && each.outputs == each.inputs;
    };
    return {{values_, channels_}, is_itself(down_) && is_itself(across_) ? nullptr : &gather_};
  }

 private:
  // Without dilation, a row of taps covers one run of an image's row.
  void gather(int64_t first_row, int64_t first_column, int64_t rows, int64_t columns, const simd::Matrix& to) const {
    const int64_t run = (across_.dilation == 1 ? across_.taps : 1) * channels_;
    for (int64_t row = 0, count = 0; row < rows; row += count) {
      const int64_t x = (first_row + row) % across_.outputs;
      const int64_t y = (first_row + row) / across_.outputs % down_.outputs;
      const int64_t image = (first_row + row) / across_.outputs / down_.outputs;
      count = std::min(across_.outputs - x, rows - row);
      for (int64_t column = first_column, length = 0; column < first_column + columns; column += length) {
        const int64_t tap = column / channels_;
        length = std::min(run - column % run, first_column + columns - column);
        const int64_t input_row = down_.input_at(y, tap / across_.taps);
        const bool is_inside = input_row >= 0 && input_row < down_.inputs;
        gather_runs(
            is_inside ? values_ + (image * down_.inputs + input_row) * across_.inputs * channels_ : simd::Values(),
            across_.input_at(x, tap % across_.taps) * channels_ + column % channels_, length, count,
            to.from(row, column - first_column));
      }
    }
  }

  // For `count` neighbouring outputs, from a row of an image. A null one lies in the padding.
  void gather_runs(simd::Values line, int64_t first, int64_t length, int64_t count, const simd::Matrix& to) const {
    const int64_t size = line ? across_.inputs * channels_ : 0;
    const int64_t step = across_.stride * channels_;
    const int64_t bytes = values_.value_bytes;
    for (int64_t i = 0; i < count;) {
      const int64_t at = first + i * step;
      const simd::Values place = to.from(i, 0).values;
      const int64_t begin = std::max<int64_t>(at, 0);
      const int64_t end = std::min(at + length, size);
      const bool is_whole = end - begin == length;
      const int64_t runs = is_whole ? std::min(count - i, (size - end) / step + 1) : 1;
      if (!is_whole) std::memset(place.data, 0, length * bytes);
      if (begin < end) {
        copy_runs(static_cast<const char*>((line + begin).data), step * bytes,
                  static_cast<char*>((place + (begin - at)).data), to.row_stride * bytes, runs, (end - begin) * bytes);
      }
      i += runs;
    }
  }

  Slide down_;
  Slide across_;
  simd::Values values_;
  int64_t images_;
  int64_t channels_;
  Factor::Gather gather_ = std::bind_front(&Patches::gather, this);
};

void patches_forward(const Slides& slides, const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                     const at::Tensor& output) {
  const Patches patches(slides, input);
  const at::Tensor rows = as_channels_last(weight);
  const int64_t outputs = weight.size(0);
  multiply({patches.factor(),
            {{values_of(rows), 1, patches.columns()}},
            {values_of(output), outputs},
            patches.rows(),
            outputs,
            patches.columns(),
            values_of(input).is_narrow(),
            values_of(bias)});
}

void patches_weight_gradient(const Slides& slides, const at::Tensor& gradient, const at::Tensor& input,
                             const at::Tensor& result) {
  const Patches patches(slides, input);
  const int64_t outputs = result.size(0);
  write_channels_last(result, [&](const at::Tensor& rows) {
    multiply({{{values_of(gradient), 1, outputs}},
              patches.factor(),
              {values_of(rows), patches.columns()},
              outputs,
              patches.columns(),
              patches.rows(),
              values_of(input).is_narrow()});
  });
}

// The inputs at `first`, `first` + stride and so on are met by the same taps. Their gradient is a convolution of the
// output's gradient with those taps, in reverse.
struct Phase {
  std::vector<int64_t> taps;
  Slide slide{1, 1};

  Phase(const Slide& forward, int64_t first) {
    const auto reach = [&](int64_t tap) { return first + forward.padding - tap * forward.dilation; };
    for (int64_t tap = forward.taps - 1; tap >= 0; --tap) {
      if (reach(tap) % forward.stride == 0) taps.push_back(tap);
    }
    if (taps.empty()) return;
    const int64_t dilation = taps.size() > 1 ? (reach(taps[1]) - reach(taps[0])) / forward.stride : 1;
    slide = {forward.outputs,
             std::ssize(taps),
             1,
             -reach(taps[0]) / forward.stride,
             dilation,
             simd::pieces_of(forward.inputs - first, forward.stride)};
  }
};

// `weight` is channels-last.
void write_phase(const Phase& down, const Phase& across, const at::Tensor& gradient, const at::Tensor& weight,
                 const at::Tensor& result) {
  const int64_t outputs = weight.size(0);
  const int64_t channels = weight.size(1);
  const simd::Values all_taps = values_of(weight);
  const Factor::Gather gather_taps = [&](int64_t first, int64_t column, int64_t rows, int64_t columns,
                                         const simd::Matrix& to) {
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t tap = (first + row) / outputs;
      const int64_t place = down.taps[tap / across.slide.taps] * weight.size(3) + across.taps[tap % across.slide.taps];
      const int64_t at = ((first + row) % outputs * weight.size(2) * weight.size(3) + place) * channels + column;
      std::memcpy(to.from(row, 0).values.data, (all_taps + at).data, columns * all_taps.value_bytes);
    }
  };
  const Patches patches({down.slide, across.slide}, gradient);
  const Factor taps{{all_taps, channels}, weight.numel() == outputs * channels ? nullptr : &gather_taps};
  multiply({patches.factor(),
            taps,
            {values_of(result), channels},
            patches.rows(),
            channels,
            patches.columns(),
            all_taps.is_narrow()});
}

void patches_input_gradient(const Slides& slides, const at::Tensor& gradient, const at::Tensor& weight,
                            const at::Tensor& result) {
  const at::Tensor taps = as_channels_last(weight);
  const auto [down, across] = slides;
  for (int64_t y = 0; y < std::min(down.stride, down.inputs); ++y) {
    for (int64_t x = 0; x < std::min(across.stride, across.inputs); ++x) {
      const Phase rows(down, y);
      const Phase columns(across, x);
      const at::Tensor pixels = result.slice(2, y, down.inputs, down.stride).slice(3, x, across.inputs, across.stride);
      if (rows.taps.empty() || columns.taps.empty()) {
        pixels.zero_();
      } else if (pixels.is_contiguous(channels_last)) {
        write_phase(rows, columns, gradient, taps, pixels);
      } else {
        const at::Tensor dense = at::detail::empty_cpu(pixels.sizes(), pixels.scalar_type(), false, channels_last);
        write_phase(rows, columns, gradient, taps, dense);
        pixels.copy_(dense);
      }
    }
  }
}

}  // namespace

const ConvolutionMethod by_patches{patches_forward, patches_input_gradient, patches_weight_gradient};

}  // namespace kindling::detail::kernels

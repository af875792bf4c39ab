// A thread takes a few tiles at a time, and transforms the weights anew for them, a block at a time. That costs little
// beside the products, and keeps everything in the cache.
#include <kindling/engine/kernels/cpu/detail/convolution.hpp>
#include <kindling/engine/kernels/cpu/detail/sums.hpp>
#include <kindling/engine/kernels/cpu/detail/workers.hpp>
#include <kindling/engine/kernels/simd/detail/matrix.hpp>
#include <kindling/engine/kernels/simd/detail/winograd.hpp>

namespace kindling::detail::kernels {
namespace {

using simd::Transform;

constexpr int64_t most_tiles = 48;
constexpr int64_t most_summed_tiles = 72;
constexpr int64_t block_channels = 48;

// A matrix for each point.
struct PointMatrices {
  float* values;
  int64_t row_stride;
  int64_t point_stride;

  PointMatrices(Scratch& scratch, int64_t points, int64_t rows, int64_t columns)
      : row_stride(simd::padded(columns) | (columns > 64 ? simd::lanes : 0)),
        point_stride(rows * row_stride | simd::lanes) {
    values = scratch.floats(points * point_stride);
  }

  [[nodiscard]] float* at(int64_t point, int64_t row = 0) const {
    return values + point * point_stride + row * row_stride;
  }
};

// The outputs of a batch, cut into squares.
class Tiles {
 public:
  Tiles(const Slides& slides, int64_t images) : slides_(slides) {
    const auto products = [&](int64_t side) { return along(0, side) * along(1, side) * (side + 2) * (side + 2); };
    side_ = std::ranges::min({2, 3, 4}, {}, products);
    count_ = images * along(0, side_) * along(1, side_);
  }

  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] int64_t side() const { return side_; }
  [[nodiscard]] int64_t points() const { return (side_ + 2) * (side_ + 2); }

  /// Between `count` tiles of the images and the rows of `matrices`, for some of the channels.
  void transform(Transform transform, const at::Tensor& images, int64_t first, int64_t count, int64_t first_channel,
                 int64_t channels, const PointMatrices& matrices, const float* bias = nullptr) const {
    const int64_t across = along(1, side_);
    const int64_t down = along(0, side_);
    const int64_t pixel = images.size(1);
    const std::array size{images.size(2), images.size(3)};
    for (int64_t tile = first; tile < first + count; ++tile) {
      std::array corner{tile / across % down * side_, tile % across * side_};
      for (size_t dim = 0; transform == Transform::input && dim < 2; ++dim) corner[dim] -= slides_[dim].padding;
      const simd::Square square{
          ((tile / across / down * size[0] + corner[0]) * size[1] + corner[1]) * pixel + first_channel,
          size[1] * pixel,
          pixel,
          {-corner[0], -corner[1]},
          {size[0] - corner[0], size[1] - corner[1]}};
      simd::transform({.transform = transform,
                       .side = side_,
                       .count = channels,
                       .array = floats_of(images),
                       .square = square,
                       .points = matrices.at(0, tile - first),
                       .point_stride = matrices.point_stride,
                       .ahead = side_ * pixel,
                       .bias = bias});
    }
  }

 private:
  [[nodiscard]] int64_t along(size_t dim, int64_t side) const { return simd::pieces_of(slides_[dim].outputs, side); }

  Slides slides_;
  int64_t side_;
  int64_t count_;
};

// The weights, as a matrix for each tap, whose rows are contiguous.
struct Taps {
  float* values;
  int64_t rows;
  int64_t columns;
  int64_t row_stride = 9 * columns;
  int64_t tap_stride = columns;

  void transform(Transform transform, int64_t side, std::array<int64_t, 2> first, std::array<int64_t, 2> count,
                 const PointMatrices& matrices, bool accumulate = false) const {
    simd::transform({.transform = transform,
                     .side = side,
                     .count = count[1],
                     .array = values,
                     .square = {first[0] * row_stride + first[1], 3 * tap_stride, tap_stride},
                     .points = matrices.values,
                     .point_stride = matrices.point_stride,
                     .squares = count[0],
                     .step = row_stride,
                     .points_step = matrices.row_stride,
                     .ahead = 2 * row_stride,
                     .accumulate = accumulate});
  }
};

struct Share {
  int64_t first;
  int64_t end;

  /// Calls `work(first, count)` for the fewest pieces of at most that size, which are about equal.
  template <class Work>
  void in_pieces(int64_t most, int64_t unit, const Work& work) const {
    const int64_t piece =
        simd::pieces_of(simd::pieces_of(end - first, simd::pieces_of(end - first, most)), unit) * unit;
    for (int64_t at = first; at < end; at += piece) work(at, std::min(piece, end - at));
  }
};

// Threads share the tiles if each gets enough of them, and otherwise also the columns of the weights.
struct Sharing {
  int64_t tiles;
  int64_t columns;
  int64_t tile_parts = std::clamp<int64_t>(tiles / most_tiles, 1, free_threads());
  int64_t column_parts = std::min(free_threads() / tile_parts, simd::pieces_of(columns, simd::panel_width()));

  void run(c10::function_ref<void(int64_t part, Share tiles, Share columns)> work) const {
    const int64_t panel = simd::panel_width();
    const auto column = [&](int64_t part) {
      return std::min(columns, simd::pieces_of(columns, panel) * part / column_parts * panel);
    };
    on_workers(tile_parts * column_parts, [&](int64_t worker) {
      const int64_t part = worker / column_parts;
      work(part, {tiles * part / tile_parts, tiles * (part + 1) / tile_parts},
           {column(worker % column_parts), column(worker % column_parts + 1)});
    });
  }
};

std::array<Scratch, 3>& winograd_memory() {
  thread_local std::array<Scratch, 3> memory;
  return memory;
}

void convolve_tiles(const Slides& slides, const at::Tensor& input, const Taps& taps, const float* bias,
                    const at::Tensor& output) {
  const Tiles tiles(slides, input.size(0));
  const int64_t panel = simd::panel_width();
  Sharing{tiles.count(), taps.columns}.run([&](int64_t /*part*/, Share own_tiles, Share own_columns) {
    auto& memory = winograd_memory();
    const PointMatrices inputs(memory[0], tiles.points(), most_tiles, taps.rows);
    const PointMatrices weights(memory[1], tiles.points(), block_channels, panel);
    const PointMatrices sums(memory[2], tiles.points(), most_tiles, panel);
    own_tiles.in_pieces(most_tiles, 6, [&](int64_t first, int64_t count) {
      tiles.transform(Transform::input, input, first, count, 0, taps.rows, inputs);
      own_columns.in_pieces(panel, simd::lanes, [&](int64_t column, int64_t columns) {
        Share{0, taps.rows}.in_pieces(block_channels, 1, [&](int64_t row, int64_t rows) {
          taps.transform(Transform::weights, tiles.side(), {row, column}, {rows, columns}, weights);
          for (int64_t point = 0; point < tiles.points(); ++point) {
            simd::multiply({inputs.at(point) + row, inputs.row_stride, 1, weights.at(point), weights.row_stride,
                            sums.at(point), sums.row_stride, count, simd::padded(columns), rows,
                            /*accumulate=*/row > 0});
          }
        });
        tiles.transform(Transform::output, output, first, count, column, columns, sums,
                        bias != nullptr ? bias + column : nullptr);
      });
    });
  });
}

void winograd_forward(const Slides& slides, const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                      const at::Tensor& output) {
  const int64_t outputs = weight.size(0);
  const int64_t channels = weight.size(1);
  const at::Tensor turned = host_tensor({weight.numel()});
  transpose_each(values_of(weight), values_of(turned), 1, outputs, 9 * channels);
  Taps taps{floats_of(turned), channels, outputs};
  if (!weight.is_contiguous()) std::tie(taps.row_stride, taps.tap_stride) = std::pair(outputs, channels * outputs);
  convolve_tiles(slides, input, taps, floats_of(bias), output);
}

void winograd_input_gradient(const Slides& slides, const at::Tensor& gradient, const at::Tensor& weight,
                             const at::Tensor& result) {
  const auto reversed = [](const Slide& slide) { return Slide{slide.outputs, 3, 1, 2 - slide.padding}; };
  const at::Tensor taps = as_channels_last(weight);
  const int64_t channels = weight.size(1);
  convolve_tiles({reversed(slides[0]), reversed(slides[1])}, gradient,
                 {floats_of(taps) + 8 * channels, weight.size(0), channels, 9 * channels, -channels}, nullptr, result);
}

// For each point, the gradient is a product along the tiles, of the transformed gradients and inputs.
void winograd_weight_gradient(const Slides& slides, const at::Tensor& gradient, const at::Tensor& input,
                              const at::Tensor& result) {
  const Tiles tiles(slides, input.size(0));
  const int64_t panel = simd::panel_width();
  const int64_t outputs = result.size(0);
  const Sharing sharing{tiles.count(), result.size(1)};
  write_channels_last(result, [&](const at::Tensor& total) {
    const at::Tensor parts = sharing.tile_parts > 1 ? host_tensor({sharing.tile_parts, total.numel()}) : total;
    sharing.run([&](int64_t part, Share own_tiles, Share own_channels) {
      auto& memory = winograd_memory();
      const Taps taps{floats_of(parts) + part * total.numel(), outputs, sharing.columns};
      const PointMatrices gradients(memory[0], tiles.points(), most_summed_tiles, outputs);
      const PointMatrices sums(memory[1], tiles.points(), block_channels, panel);
      const PointMatrices inputs(memory[2], tiles.points(), most_summed_tiles, panel);
      own_tiles.in_pieces(most_summed_tiles, 1, [&](int64_t first, int64_t count) {
        tiles.transform(Transform::output_gradient, gradient, first, count, 0, outputs, gradients);
        own_channels.in_pieces(panel, simd::lanes, [&](int64_t column, int64_t columns) {
          tiles.transform(Transform::input, input, first, count, column, columns, inputs);
          Share{0, outputs}.in_pieces(block_channels, simd::lanes, [&](int64_t row, int64_t rows) {
            for (int64_t point = 0; point < tiles.points(); ++point) {
              simd::multiply({gradients.at(point) + row, 1, gradients.row_stride, inputs.at(point), inputs.row_stride,
                              sums.at(point), sums.row_stride, rows, simd::padded(columns), count});
            }
            taps.transform(Transform::weights_gradient, tiles.side(), {row, column}, {rows, columns}, sums,
                           /*accumulate=*/first > own_tiles.first);
          });
        });
      });
    });
    if (sharing.tile_parts > 1) sum_rows(values_of(parts), sharing.tile_parts, total.numel(), values_of(total));
  });
}

}  // namespace

const ConvolutionMethod winograd{winograd_forward, winograd_input_gradient, winograd_weight_gradient};

}  // namespace kindling::detail::kernels

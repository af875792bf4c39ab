// LayerNorm on a tile or on rows, and the block of BatchNorm, ReLU and pooling on an image.
#include <algorithm>
#include <array>
#include <cmath>

#include <kindling/engine/kernels/cpu/detail/simd.hpp>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/engine/kernels/cpu/detail/simd_norms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, lanes>;
using Vector = hn::Vec<Floats>;
constexpr Floats d;
constexpr int64_t width = hn::MaxLanes(d);

HWY_INLINE Vector weight_of(const TileNorm& norm, int64_t row) {
  return hn::Set(d, norm.weight != nullptr ? norm.weight[row] : 1);
}

void normalize_tile(const TileNorm& norm, float* tile) {
  const Vector rows = hn::Set(d, static_cast<float>(norm.rows));
  const int64_t end = norm.rows * tile_width;
  for (int64_t column = 0; column < norm.samples; column += width) {
    Vector sum = hn::Zero(d);
    for (int64_t at = column; at < end; at += tile_width) sum = hn::Add(sum, hn::Load(d, tile + at));
    const Vector mean = hn::Div(sum, rows);
    Vector squares = hn::Zero(d);
    for (int64_t at = column; at < end; at += tile_width) {
      const Vector centred = hn::Sub(hn::Load(d, tile + at), mean);
      squares = hn::MulAdd(centred, centred, squares);
    }
    const Vector inverse = hn::Div(hn::Set(d, 1), hn::Sqrt(hn::Add(hn::Div(squares, rows), hn::Set(d, norm.epsilon))));
    hn::Store(inverse, d, norm.inverse_deviation + column);
    for (int64_t row = 0, at = column; row < norm.rows; ++row, at += tile_width) {
      const Vector normalized = hn::Mul(hn::Sub(hn::Load(d, tile + at), mean), inverse);
      const Vector bias = hn::Set(d, norm.bias != nullptr ? norm.bias[row] : 0);
      hn::Store(normalized, d, norm.normalized + at);
      hn::Store(hn::MulAdd(normalized, weight_of(norm, row), bias), d, tile + at);
    }
  }
}

void normalize_tile_backward(const TileNorm& norm, float* delta, float* weight_gradient, float* bias_gradient) {
  for (int64_t row = 0; row < norm.rows; ++row) {
    Vector sum = hn::Zero(d);
    Vector products = hn::Zero(d);
    for (int64_t at = row * tile_width; at < row * tile_width + norm.samples; at += width) {
      const Vector given = hn::Load(d, delta + at);
      sum = hn::Add(sum, given);
      products = hn::MulAdd(given, hn::Load(d, norm.normalized + at), products);
      hn::Store(hn::Mul(given, weight_of(norm, row)), d, delta + at);
    }
    weight_gradient[row] = hn::ReduceSum(d, products);
    bias_gradient[row] = hn::ReduceSum(d, sum);
  }
  const Vector rows = hn::Set(d, static_cast<float>(norm.rows));
  const int64_t end = norm.rows * tile_width;
  for (int64_t column = 0; column < norm.samples; column += width) {
    Vector sum = hn::Zero(d);
    Vector products = hn::Zero(d);
    for (int64_t at = column; at < end; at += tile_width) {
      sum = hn::Add(sum, hn::Load(d, delta + at));
      products = hn::MulAdd(hn::Load(d, delta + at), hn::Load(d, norm.normalized + at), products);
    }
    const Vector mean = hn::Div(sum, rows);
    const Vector mean_product = hn::Div(products, rows);
    const Vector inverse = hn::Load(d, norm.inverse_deviation + column);
    for (int64_t at = column; at < end; at += tile_width) {
      const Vector centred = hn::Sub(hn::Load(d, delta + at), mean);
      hn::Store(hn::Mul(hn::NegMulAdd(hn::Load(d, norm.normalized + at), mean_product, centred), inverse), d,
                delta + at);
    }
  }
}

// One vector's worth of a pixel's channels or of a row, or at their end less.
template <bool Whole>
struct Channels {
  int64_t first;
  int64_t count;

  [[nodiscard]] HWY_INLINE Vector load(const float* pixel) const {
    return Whole ? hn::LoadU(d, pixel + first) : hn::LoadN(d, pixel + first, count);
  }
  HWY_INLINE void store(float* pixel, Vector values) const {
    Whole ? hn::StoreU(values, d, pixel + first) : hn::StoreN(values, d, pixel + first, count);
  }
  HWY_INLINE void add_to(double* sums, Vector values) const {
    std::array<float, width> each{};
    hn::StoreU(values, d, each.data());
    for (int64_t i = 0; i < count; ++i) sums[first + i] += each[i];
  }
};

template <class Work>
HWY_INLINE void along_channels(int64_t channels, const Work& work) {
  int64_t first = 0;
  for (; first + width <= channels; first += width) work(Channels<true>{first, width});
  if (first < channels) work(Channels<false>{first, channels - first});
}

// Lanes past the end of a row are loaded as zeros, and must stay so in a sum.
template <bool Whole>
HWY_INLINE Vector centred_part(Channels<Whole> part, const float* row, Vector mean) {
  const Vector centred = hn::Sub(part.load(row), mean);
  return Whole ? centred : hn::IfThenElseZero(hn::FirstN(d, part.count), centred);
}

HWY_INLINE Vector row_mean(const RowNorm& norm, Vector sums) {
  return hn::Set(d, hn::ReduceSum(d, sums) / static_cast<float>(norm.columns));
}

void normalize_rows(const RowNorm& norm, const float* bias, float epsilon, float* output) {
  for (int64_t row = 0; row < norm.rows; ++row) {
    const float* input = norm.input + row * norm.columns;
    Vector sums = hn::Zero(d);
    along_channels(norm.columns, [&](auto part) HWY_ATTR { sums = hn::Add(sums, part.load(input)); });
    const Vector mean = row_mean(norm, sums);
    Vector squares = hn::Zero(d);
    along_channels(norm.columns, [&](auto part) HWY_ATTR {
      const Vector centred = centred_part(part, input, mean);
      squares = hn::MulAdd(centred, centred, squares);
    });
    norm.mean[row] = hn::GetLane(mean);
    norm.inverse_deviation[row] = 1 / std::sqrt(hn::GetLane(row_mean(norm, squares)) + epsilon);
    const Vector inverse = hn::Set(d, norm.inverse_deviation[row]);
    along_channels(norm.columns, [&](auto part) HWY_ATTR {
      const Vector normalized = hn::Mul(centred_part(part, input, mean), inverse);
      part.store(output + row * norm.columns, hn::MulAdd(normalized, part.load(norm.weight), part.load(bias)));
    });
  }
}

void normalize_rows_backward(const RowNorm& norm, const float* gradient, float* input_gradient, float* weight_gradient,
                             float* bias_gradient) {
  std::fill_n(weight_gradient, norm.columns, 0.0F);
  std::fill_n(bias_gradient, norm.columns, 0.0F);
  for (int64_t row = 0, at = 0; row < norm.rows; ++row, at += norm.columns) {
    const Vector inverse = hn::Set(d, norm.inverse_deviation[row]);
    const auto normalized = [&](auto part) HWY_ATTR {
      return hn::Mul(centred_part(part, norm.input + at, hn::Set(d, norm.mean[row])), inverse);
    };
    Vector sums = hn::Zero(d);
    Vector products = hn::Zero(d);
    along_channels(norm.columns, [&](auto part) HWY_ATTR {
      const Vector given = part.load(gradient + at);
      const Vector weighted = hn::Mul(given, part.load(norm.weight));
      sums = hn::Add(sums, weighted);
      products = hn::MulAdd(weighted, normalized(part), products);
      part.store(weight_gradient, hn::MulAdd(given, normalized(part), part.load(weight_gradient)));
      part.store(bias_gradient, hn::Add(given, part.load(bias_gradient)));
    });
    const Vector mean = row_mean(norm, sums);
    const Vector mean_product = row_mean(norm, products);
    along_channels(norm.columns, [&](auto part) HWY_ATTR {
      const Vector centred = hn::MulSub(part.load(gradient + at), part.load(norm.weight), mean);
      part.store(input_gradient + at, hn::Mul(hn::NegMulAdd(normalized(part), mean_product, centred), inverse));
    });
  }
}

// A row of an image stays in the cache while its channels are taken a vector at a time.
template <class Work>
HWY_INLINE void along_rows(int64_t rows, int64_t channels, const Work& work) {
  for (int64_t row = 0; row < rows; ++row) along_channels(channels, [&](auto part) HWY_ATTR { work(row, part); });
}

struct BatchNorm {
  Vector mean;
  Vector scale;
  Vector bias;

  template <class Part>
  HWY_INLINE BatchNorm(const ImageBlock& image, const Part& part)
      : mean(part.load(image.mean)), scale(part.load(image.scale)), bias(part.load(image.bias)) {}

  [[nodiscard]] HWY_INLINE Vector operator()(Vector x) const { return hn::MulAdd(hn::Sub(x, mean), scale, bias); }
  [[nodiscard]] HWY_INLINE Vector passed(Vector x, Vector gradient) const {
    return hn::IfThenZeroElse(hn::Le((*this)(x), hn::Zero(d)), gradient);
  }
};

// Only one row is summed in float32.
void add_moments(const ImageBlock& image, double* sums, double* squares) {
  const int64_t row_size = image.width * image.channels;
  along_rows(image.height, image.channels, [&](int64_t row, auto part) HWY_ATTR {
    const Vector mean = part.load(image.mean);
    Vector sum = hn::Zero(d);
    Vector square = hn::Zero(d);
    for (int64_t at = row * row_size; at < (row + 1) * row_size; at += image.channels) {
      const Vector centred = hn::Sub(part.load(image.input + at), mean);
      sum = hn::Add(sum, centred);
      square = hn::MulAdd(centred, centred, square);
    }
    part.add_to(sums, sum);
    part.add_to(squares, square);
  });
}

void block_forward(const ImageBlock& image, float* output, float* picked) {
  const int64_t channels = image.channels;
  const int64_t row_size = image.width * channels;
  const int64_t columns = image.width / image.window;
  along_rows(image.height / image.window, channels, [&](int64_t row, auto part) HWY_ATTR {
    const BatchNorm norm(image, part);
    const float* corner = image.input + row * image.window * row_size;
    for (int64_t at = row * columns * channels; at < (row + 1) * columns * channels; at += channels) {
      Vector best_input = part.load(corner);
      Vector best = norm(best_input);
      if (image.window == 2) {
#pragma GCC unroll 3
        for (const int64_t offset : {channels, row_size, row_size + channels}) {
          const Vector input = part.load(corner + offset);
          const Vector value = norm(input);
          const auto is_better = hn::Gt(value, best);
          best_input = hn::IfThenElse(is_better, input, best_input);
          best = hn::IfThenElse(is_better, value, best);
        }
        part.store(picked + at, best_input);
      }
      // A NaN among the inputs has made the mean one, and so every value.
      part.store(output + at, hn::IfThenZeroElse(hn::Lt(best, hn::Zero(d)), best));
      corner += image.window * channels;
    }
  });
}

void add_block_gradients(const ImageBlock& image, const float* picked, const float* gradient, double* sums,
                         double* products) {
  const int64_t row_size = image.width / image.window * image.channels;
  along_rows(image.height / image.window, image.channels, [&](int64_t row, auto part) HWY_ATTR {
    const BatchNorm norm(image, part);
    Vector sum = hn::Zero(d);
    Vector product = hn::Zero(d);
    for (int64_t at = row * row_size; at < (row + 1) * row_size; at += image.channels) {
      const Vector input = part.load(picked + at);
      const Vector passed = norm.passed(input, part.load(gradient + at));
      sum = hn::Add(sum, passed);
      product = hn::MulAdd(passed, hn::Sub(input, norm.mean), product);
    }
    part.add_to(sums, sum);
    part.add_to(products, product);
  });
}

void block_backward(const ImageBlock& image, const float* picked, const float* gradient, const float* slope,
                    const float* offset, float* input_gradient) {
  const int64_t channels = image.channels;
  const int64_t row_size = image.width * channels;
  const int64_t rows = image.height / image.window;
  const int64_t columns = image.width / image.window;
  along_rows(rows, channels, [&](int64_t row, auto part) HWY_ATTR {
    const BatchNorm norm(image, part);
    const Vector own_slope = part.load(slope);
    const Vector own_offset = part.load(offset);
    const auto write = [&](int64_t at, Vector input, Vector reaching) HWY_ATTR {
      part.store(input_gradient + at,
                 hn::MulAdd(reaching, norm.scale, hn::MulAdd(hn::Sub(input, norm.mean), own_slope, own_offset)));
    };
    int64_t corner = row * image.window * row_size;
    for (int64_t at = row * columns * channels; at < (row + 1) * columns * channels; at += channels) {
      const Vector best_input = part.load(picked + at);
      Vector unclaimed = norm.passed(best_input, part.load(gradient + at));
      if (image.window == 1) {
        write(at, best_input, unclaimed);
        continue;
      }
#pragma GCC unroll 4
      for (const int64_t place : {corner, corner + channels, corner + row_size, corner + row_size + channels}) {
        const Vector input = part.load(image.input + place);
        const auto is_best = hn::Eq(input, best_input);  // Of equal inputs, the first one gets the gradient.
        write(place, input, hn::IfThenElseZero(is_best, unclaimed));
        unclaimed = hn::IfThenZeroElse(is_best, unclaimed);
      }
      corner += 2 * channels;
    }
    // An odd last column or row is in no window, but it counts in the statistics.
    const auto write_unpooled = [&](int64_t at) HWY_ATTR { write(at, part.load(image.input + at), hn::Zero(d)); };
    if (columns * image.window < image.width) {
      write_unpooled(corner);
      write_unpooled(corner + row_size);
    }
    if (row + 1 < rows) return;
    for (int64_t at = rows * image.window * row_size; at < image.height * row_size; at += channels) write_unpooled(at);
  });
}

}  // namespace
}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kindling::detail::simd {

HWY_EXPORT(normalize_tile);
HWY_EXPORT(normalize_tile_backward);
HWY_EXPORT(normalize_rows);
HWY_EXPORT(normalize_rows_backward);
HWY_EXPORT(add_moments);
HWY_EXPORT(block_forward);
HWY_EXPORT(add_block_gradients);
HWY_EXPORT(block_backward);

void normalize_tile(const TileNorm& norm, float* tile) { HWY_DYNAMIC_DISPATCH(normalize_tile)(norm, tile); }

void normalize_tile_backward(const TileNorm& norm, float* delta, float* weight_gradient, float* bias_gradient) {
  HWY_DYNAMIC_DISPATCH(normalize_tile_backward)(norm, delta, weight_gradient, bias_gradient);
}

void normalize_rows(const RowNorm& norm, const float* bias, float epsilon, float* output) {
  HWY_DYNAMIC_DISPATCH(normalize_rows)(norm, bias, epsilon, output);
}

void normalize_rows_backward(const RowNorm& norm, const float* gradient, float* input_gradient, float* weight_gradient,
                             float* bias_gradient) {
  HWY_DYNAMIC_DISPATCH(normalize_rows_backward)(norm, gradient, input_gradient, weight_gradient, bias_gradient);
}

void add_moments(const ImageBlock& image, double* sums, double* squares) {
  HWY_DYNAMIC_DISPATCH(add_moments)(image, sums, squares);
}

void block_forward(const ImageBlock& image, float* output, float* picked) {
  HWY_DYNAMIC_DISPATCH(block_forward)(image, output, picked);
}

void add_block_gradients(const ImageBlock& image, const float* picked, const float* gradient, double* sums,
                         double* products) {
  HWY_DYNAMIC_DISPATCH(add_block_gradients)(image, picked, gradient, sums, products);
}

void block_backward(const ImageBlock& image, const float* picked, const float* gradient, const float* slope,
                    const float* offset, float* input_gradient) {
  HWY_DYNAMIC_DISPATCH(block_backward)(image, picked, gradient, slope, offset, input_gradient);
}

}  // namespace kindling::detail::simd
#endif

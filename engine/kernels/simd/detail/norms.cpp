// LayerNorm and RMSNorm on rows, and BatchNorm on pixels.
#include <kindling/engine/kernels/simd/detail/norms.hpp>

#include <algorithm>
#include <cmath>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/engine/kernels/simd/detail/norms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <kindling/engine/kernels/simd/detail/curves-inl.hpp>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE float row_mean(const RowNorm& norm, Vector sums) {
  return hn::ReduceSum(d, sums) / static_cast<float>(norm.columns);
}

template <class Part>
HWY_INLINE Vector weighted(const RowNorm& norm, Part part, Vector values) {
  return norm.weight != nullptr ? hn::Mul(values, part.load(norm.weight)) : values;
}

void normalize_rows(const RowNorm& given, const float* bias, float epsilon, Values output) {
  const RowNorm norm = given;
  for (int64_t row = 0, at = 0; row < norm.rows; ++row, at += norm.columns) {
    Vector mean = all(0);
    if (norm.mean != nullptr) {
      along(norm.columns, [&](auto part) KINDLING_INLINED { mean = hn::Add(mean, (part + at).load(norm.input)); });
      mean = all(norm.mean[row] = row_mean(norm, mean));
    }
    const auto centred = [&](auto part) KINDLING_INLINED {
      return part.only(hn::Sub((part + at).load(norm.input), mean), all(0));
    };
    Vector squares = all(0);
    along(norm.columns,
          [&](auto part) KINDLING_INLINED { squares = hn::MulAdd(centred(part), centred(part), squares); });
    const Vector inverse = all(norm.inverse_deviation[row] = 1 / std::sqrt(row_mean(norm, squares) + epsilon));
    along(norm.columns, [&](auto part) KINDLING_INLINED {
      const Vector scaled = weighted(norm, part, hn::Mul(centred(part), inverse));
      (part + at).store(output, bias != nullptr ? hn::Add(scaled, part.load(bias)) : scaled);
    });
  }
}

void normalize_rows_backward(const RowNorm& given, Values gradient, Values input_gradient, float* weight_gradient,
                             float* bias_gradient) {
  const RowNorm norm = given;
  for (int64_t row = 0, at = 0; row < norm.rows; ++row, at += norm.columns) {
    const Vector mean = all(norm.mean != nullptr ? norm.mean[row] : 0);
    const Vector inverse = all(norm.inverse_deviation[row]);
    const auto normalized = [&](auto part) KINDLING_INLINED {
      return hn::Mul(hn::Sub((part + at).load(norm.input), mean), inverse);
    };
    Vector sums = all(0);
    Vector products = all(0);
    along(norm.columns, [&](auto part) KINDLING_INLINED {
      const Vector arriving = (part + at).load(gradient);
      const Vector input = normalized(part);
      const Vector passed = weighted(norm, part, arriving);
      sums = hn::Add(sums, passed);
      products = hn::MulAdd(passed, input, products);
      part.store(weight_gradient, hn::MulAdd(arriving, input, part.load(weight_gradient)));
      part.store(bias_gradient, hn::Add(arriving, part.load(bias_gradient)));
    });
    const Vector mean_passed = all(norm.mean != nullptr ? row_mean(norm, sums) : 0);
    const Vector mean_product = all(row_mean(norm, products));
    along(norm.columns, [&](auto part) KINDLING_INLINED {
      const Vector centred = hn::Sub(weighted(norm, part, (part + at).load(gradient)), mean_passed);
      (part + at).store(input_gradient, hn::Mul(hn::NegMulAdd(normalized(part), mean_product, centred), inverse));
    });
  }
}

// One vector of a block's channels.
template <class Part>
struct Channels {
  HWY_INLINE Channels(const NormBlock& whole, Part own)
      : block(whole), mean(own.load(whole.mean)), scale(own.load(whole.scale)), bias(own.load(whole.bias)) {}

  [[nodiscard]] HWY_INLINE Vector centred(Part pixel) const { return hn::Sub(pixel.load(block.input), mean); }
  [[nodiscard]] HWY_INLINE ValueAndSlope output(Part pixel) const {
    const Vector normalized = hn::MulAdd(centred(pixel), scale, bias);
    return activated(block.curve, block.residual ? hn::Add(normalized, pixel.load(block.residual)) : normalized);
  }
  [[nodiscard]] HWY_INLINE Vector passed(Part pixel, Values gradient) const {
    const Vector slope = output(pixel).slope;  // Where ReLU is flat, it stops even an infinite gradient.
    return hn::IfThenZeroElse(hn::Eq(slope, all(0)), hn::Mul(pixel.load(gradient), slope));
  }

  const NormBlock& block;
  Vector mean;
  Vector scale;
  Vector bias;
};

// A few pixels stay in the cache while their channels are taken a vector at a time. The processor
// does not foresee that order, so the next pixels are asked for. Calls `work(part, each_pixel)`.
template <class Work>
HWY_INLINE void along_pixels(const NormBlock& block, Values gradient, const Work& work) {
  const int64_t group = std::max<int64_t>(4, 1024 / block.channels) * block.channels;
  const int64_t size = block.pixels * block.channels;
  for (int64_t first = 0; first < size; first += group) {
    along(block.channels, [&](auto part) KINDLING_INLINED {
      work(part, [&](const auto& visit) KINDLING_INLINED {
        for (int64_t at = first; at < std::min(first + group, size); at += block.channels) {
          ask_for((block.input + (part.at + at + group)).data);
          if (gradient) ask_for((gradient + (part.at + at + group)).data);
          visit(part + at);
        }
      });
    });
  }
}

// `terms(channels, pixel)` is added to `sums`, and that times (input - mean) to `products`.
template <class Terms>
HWY_INLINE void add_sums(const NormBlock block, Values gradient, float* sums, float* products, const Terms& terms) {
  along_pixels(block, gradient, [&](auto part, const auto& each_pixel) KINDLING_INLINED {
    const Channels channels(block, part);
    Vector sum = all(0);
    Vector product = all(0);
    each_pixel([&](auto pixel) KINDLING_INLINED {
      const Vector term = terms(channels, pixel);
      sum = hn::Add(sum, term);
      product = hn::MulAdd(term, channels.centred(pixel), product);
    });
    part.store(sums, hn::Add(sum, part.load(sums)));
    part.store(products, hn::Add(product, part.load(products)));
  });
}

void add_moments(const NormBlock& block, float* sums, float* squares) {
  add_sums(block, {}, sums, squares,
           [](const auto& channels, auto pixel) KINDLING_INLINED { return channels.centred(pixel); });
}

void add_block_gradients(const NormBlock& block, Values gradient, float* sums, float* products) {
  add_sums(block, gradient, sums, products,
           [=](const auto& channels, auto pixel) KINDLING_INLINED { return channels.passed(pixel, gradient); });
}

void block_forward(const NormBlock& given, Values output) {
  const NormBlock block = given;
  along_pixels(block, {}, [&](auto part, const auto& each_pixel) KINDLING_INLINED {
    const Channels channels(block, part);
    each_pixel([&](auto pixel) KINDLING_INLINED { pixel.store(output, channels.output(pixel).value); });
  });
}

void block_backward(const NormBlock& given, Values gradient, const StatisticsGradient& statistics,
                    Values input_gradient, Values residual_gradient) {
  const NormBlock block = given;
  along_pixels(block, gradient, [&](auto part, const auto& each_pixel) KINDLING_INLINED {
    const Channels channels(block, part);
    const Vector slope = part.load(statistics.slope);
    const Vector offset = part.load(statistics.offset);
    each_pixel([&](auto pixel) KINDLING_INLINED {
      const Vector passed = channels.passed(pixel, gradient);
      const Vector shared = hn::MulAdd(channels.centred(pixel), slope, offset);
      if (residual_gradient) pixel.store(residual_gradient, passed);
      pixel.store(input_gradient, hn::MulAdd(passed, channels.scale, shared));
    });
  });
}

}  // namespace
}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kindling::detail::simd {

HWY_EXPORT(normalize_rows);
HWY_EXPORT(normalize_rows_backward);
HWY_EXPORT(add_moments);
HWY_EXPORT(block_forward);
HWY_EXPORT(add_block_gradients);
HWY_EXPORT(block_backward);

void normalize_rows(const RowNorm& norm, const float* bias, float epsilon, Values output) {
  HWY_DYNAMIC_DISPATCH(normalize_rows)(norm, bias, epsilon, output);
}

void normalize_rows_backward(const RowNorm& norm, Values gradient, Values input_gradient, float* weight_gradient,
                             float* bias_gradient) {
  HWY_DYNAMIC_DISPATCH(normalize_rows_backward)(norm, gradient, input_gradient, weight_gradient, bias_gradient);
}

void add_moments(const NormBlock& block, float* sums, float* squares) {
  HWY_DYNAMIC_DISPATCH(add_moments)(block, sums, squares);
}

void block_forward(const NormBlock& block, Values output) { HWY_DYNAMIC_DISPATCH(block_forward)(block, output); }

void add_block_gradients(const NormBlock& block, Values gradient, float* sums, float* products) {
  HWY_DYNAMIC_DISPATCH(add_block_gradients)(block, gradient, sums, products);
}

void block_backward(const NormBlock& block, Values gradient, const StatisticsGradient& statistics,
                    Values input_gradient, Values residual_gradient) {
  HWY_DYNAMIC_DISPATCH(block_backward)(block, gradient, statistics, input_gradient, residual_gradient);
}

}  // namespace kindling::detail::simd
#endif

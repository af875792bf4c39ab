// The layers and losses of the fused steps.
#include <kindling/engine/kernels/simd/detail/tiles.hpp>

#include <algorithm>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/engine/kernels/simd/detail/tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <kindling/engine/kernels/simd/detail/curves-inl.hpp>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {
namespace {

void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; row += width) {
    for (int64_t column = 0; column < columns; column += width) {
      std::array<Vector, width> square;
#pragma GCC unroll 16
      for (int i = 0; i < width; ++i) square[i] = hn::Load(d, from + (row + i) * from_stride + column);
      transpose_square(square);
#pragma GCC unroll 16
      for (int i = 0; i < width; ++i) hn::Store(square[i], d, to + (column + i) * to_stride + row);
    }
  }
}

void sum_rows(const float* tile, int64_t rows, int64_t samples, float* sums, bool accumulate) {
  for (int64_t row = 0; row < rows; ++row) {
    Vector sum = hn::Load(d, tile + row * tile_width);
#pragma GCC unroll 16
    for (int64_t at = width; at < tile_width; at += width) {
      if (at < samples) sum = hn::Add(sum, hn::Load(d, tile + row * tile_width + at));
    }
    sums[row] = hn::ReduceSum(d, sum) + (accumulate ? sums[row] : 0);
  }
}

Curve curve_of(Activation activation) {
  constexpr std::array curves{Curve::relu, Curve::tanh, Curve::sigmoid, Curve::gelu, Curve::silu};
  return curves.at(static_cast<size_t>(activation));
}

void activate(Activation activation, float* tile, float* slope, int64_t rows, int64_t samples) {
  const Curve curve = curve_of(activation);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = row * tile_width; at < row * tile_width + samples; at += width) {
      const ValueAndSlope result = activated(curve, hn::Load(d, tile + at));
      hn::Store(result.value, d, tile + at);
      hn::Store(result.slope, d, slope + at);
    }
  }
}

void apply_gelu(float* tile, int64_t rows, int64_t samples) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = row * tile_width; at < row * tile_width + samples; at += width)
      hn::Store(gelu_without_slope(hn::Load(d, tile + at)), d, tile + at);
  }
}

void multiply_tiles(float* tile, const float* factors, int64_t rows, int64_t samples) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = row * tile_width; at < row * tile_width + samples; at += width)
      hn::Store(hn::Mul(hn::Load(d, tile + at), hn::Load(d, factors + at)), d, tile + at);
  }
}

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

void mix_waves(const TileWaves& given, float* tile) {
  constexpr int64_t mixed = TileWaves::mixed;
  const TileWaves waves = given;  // So that no store can change it.
  for (int64_t column = 0; column < waves.samples; column += width) {
    const Vector input = hn::Load(d, waves.input + column);
    std::array<Vector, mixed> sums;
    sums.fill(hn::Zero(d));
    for (int64_t wave = 0, at = column; wave < waves.waves; ++wave, at += tile_width) {
      Vector sine;
      Vector cosine;
      hn::SinCos(d, hn::MulAdd(input, hn::Set(d, waves.frequencies[wave]), hn::Set(d, waves.phases[wave])), sine,
                 cosine);
      hn::Store(sine, d, waves.sines + at);
      hn::Store(cosine, d, waves.cosines + at);
#pragma GCC unroll 4
      for (int64_t i = 0; i < mixed; ++i)
        sums[i] = hn::MulAdd(cosine, hn::Set(d, waves.mixtures[wave * mixed + i]), sums[i]);
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < mixed; ++i) hn::Store(sums[i], d, tile + i * tile_width + column);
  }
}

void mix_waves_backward(const TileWaves& waves, const float* delta, float* frequencies, float* phases,
                        float* mixtures) {
  constexpr int64_t mixed = TileWaves::mixed;
  for (int64_t wave = 0; wave < waves.waves; ++wave) {
    Vector of_phase = hn::Zero(d);
    Vector of_frequency = hn::Zero(d);
    std::array<Vector, mixed> of_mixture;
    of_mixture.fill(hn::Zero(d));
    for (int64_t column = 0, at = wave * tile_width; column < waves.samples; column += width, at += width) {
      Vector of_cosine = hn::Zero(d);
#pragma GCC unroll 4
      for (int64_t i = 0; i < mixed; ++i) {
        const Vector given = hn::Load(d, delta + i * tile_width + column);
        of_cosine = hn::MulAdd(given, hn::Set(d, waves.mixtures[wave * mixed + i]), of_cosine);
        of_mixture[i] = hn::MulAdd(given, hn::Load(d, waves.cosines + at), of_mixture[i]);
      }
      const Vector falling = hn::Mul(of_cosine, hn::Load(d, waves.sines + at));
      of_phase = hn::Sub(of_phase, falling);
      of_frequency = hn::NegMulAdd(falling, hn::Load(d, waves.input + column), of_frequency);
    }
    phases[wave] += hn::ReduceSum(d, of_phase);
    frequencies[wave] += hn::ReduceSum(d, of_frequency);
#pragma GCC unroll 4
    for (int64_t i = 0; i < mixed; ++i) mixtures[wave * mixed + i] += hn::ReduceSum(d, of_mixture[i]);
  }
}

HWY_INLINE ValueAndSlope elementwise_loss(LossKind kind, Vector output, Vector target) {
  const Vector error = hn::Sub(output, target);
  switch (kind) {
    case LossKind::mse: return {hn::Mul(error, error), hn::Add(error, error)};
    case LossKind::l1:
      return {hn::Abs(error), hn::IfThenElseZero(hn::Gt(hn::Abs(error), all(0)), hn::CopySign(all(1), error))};
    case LossKind::huber: {
      const Vector clipped = keeping_nan(error, hn::Clamp(error, all(-1), all(1)));
      return {hn::Mul(clipped, hn::NegMulAdd(all(0.5), clipped, error)), clipped};
    }
    default: {
      const Vector softplus = hn::Add(hn::ZeroIfNegative(output), hn::Log1p(d, exp_of(hn::Neg(hn::Abs(output)))));
      return {hn::NegMulAdd(output, target, softplus), hn::Sub(sigmoid(output), target)};
    }
  }
}

// For one vector of samples. It leaves the unscaled derivative in `delta`.
Vector cross_entropy(const float* logits, Vector labels, float* delta, int64_t classes) {
  const auto logit = [&](int64_t row) HWY_ATTR { return hn::Load(d, logits + row * tile_width); };
  Vector highest = logit(0);
  for (int64_t row = 1; row < classes; ++row) highest = hn::Max(highest, logit(row));
  Vector sum = all(0);
  for (int64_t row = 0; row < classes; ++row) {
    const Vector shifted = hn::Sub(logit(row), highest);
    const Vector power = keeping_nan(shifted, exp_of(shifted));
    hn::Store(power, d, delta + row * tile_width);
    sum = hn::Add(sum, power);
  }
  const Vector reciprocal = hn::Div(all(1), sum);
  Vector labelled = all(0);
  for (int64_t row = 0; row < classes; ++row) {
    const auto is_label = hn::Eq(labels, all(static_cast<double>(row)));
    labelled = hn::IfThenElse(is_label, logit(row), labelled);
    hn::Store(hn::MulSub(hn::Load(d, delta + row * tile_width), reciprocal, hn::IfThenElseZero(is_label, all(1))), d,
              delta + row * tile_width);
  }
  return keeping_nan(sum, hn::Add(hn::Sub(highest, labelled), hn::Log(d, sum)));
}

double loss_and_delta(LossKind kind, const float* outputs, const float* targets, float* delta, int64_t rows,
                      int64_t samples, float scale) {
  double total = 0;
  for (int64_t column = 0; column < padded(samples); column += width) {
    const auto is_sample = hn::FirstN(d, std::max<int64_t>(0, samples - column));
    const bool by_class = kind == LossKind::cross_entropy;
    Vector loss =
        by_class ? cross_entropy(outputs + column, hn::Load(d, targets + column), delta + column, rows) : all(0);
    for (int64_t at = column; at < rows * tile_width; at += tile_width) {
      const ValueAndSlope each = by_class
                                     ? ValueAndSlope{all(0), hn::Load(d, delta + at)}
                                     : elementwise_loss(kind, hn::Load(d, outputs + at), hn::Load(d, targets + at));
      loss = hn::Add(loss, each.value);
      hn::Store(hn::IfThenElseZero(is_sample, hn::Mul(each.slope, all(scale))), d, delta + at);
    }
    total += hn::ReduceSum(d, hn::IfThenElseZero(is_sample, loss));
  }
  return total;
}

}  // namespace
}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kindling::detail::simd {

HWY_EXPORT(transpose);
HWY_EXPORT(sum_rows);
HWY_EXPORT(activate);
HWY_EXPORT(apply_gelu);
HWY_EXPORT(multiply_tiles);
HWY_EXPORT(normalize_tile);
HWY_EXPORT(normalize_tile_backward);
HWY_EXPORT(mix_waves);
HWY_EXPORT(mix_waves_backward);
HWY_EXPORT(loss_and_delta);

void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(transpose)(from, from_stride, to, to_stride, rows, columns);
}

void sum_rows(const float* tile, int64_t rows, int64_t samples, float* sums, bool accumulate) {
  HWY_DYNAMIC_DISPATCH(sum_rows)(tile, rows, samples, sums, accumulate);
}

void activate(Activation activation, float* tile, float* slope, int64_t rows, int64_t samples) {
  HWY_DYNAMIC_DISPATCH(activate)(activation, tile, slope, rows, samples);
}

void apply_gelu(float* tile, int64_t rows, int64_t samples) { HWY_DYNAMIC_DISPATCH(apply_gelu)(tile, rows, samples); }

void multiply_tiles(float* tile, const float* factors, int64_t rows, int64_t samples) {
  HWY_DYNAMIC_DISPATCH(multiply_tiles)(tile, factors, rows, samples);
}

void normalize_tile(const TileNorm& norm, float* tile) { HWY_DYNAMIC_DISPATCH(normalize_tile)(norm, tile); }

void normalize_tile_backward(const TileNorm& norm, float* delta, float* weight_gradient, float* bias_gradient) {
  HWY_DYNAMIC_DISPATCH(normalize_tile_backward)(norm, delta, weight_gradient, bias_gradient);
}

void mix_waves(const TileWaves& waves, float* tile) { HWY_DYNAMIC_DISPATCH(mix_waves)(waves, tile); }

void mix_waves_backward(const TileWaves& waves, const float* delta, float* frequencies, float* phases,
                        float* mixtures) {
  HWY_DYNAMIC_DISPATCH(mix_waves_backward)(waves, delta, frequencies, phases, mixtures);
}

double loss_and_delta(LossKind kind, const float* outputs, const float* targets, float* delta, int64_t rows,
                      int64_t samples, float scale) {
  return HWY_DYNAMIC_DISPATCH(loss_and_delta)(kind, outputs, targets, delta, rows, samples, scale);
}

}  // namespace kindling::detail::simd
#endif

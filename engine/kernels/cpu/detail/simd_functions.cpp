// Functions of single elements: activations, losses and arithmetic.
#include <algorithm>
#include <array>
#include <numbers>
#include <utility>

#include <kindling/engine/kernels/cpu/detail/simd.hpp>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/engine/kernels/cpu/detail/simd_functions.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, lanes>;
using Vector = hn::Vec<Floats>;
constexpr Floats d;
constexpr int64_t width = hn::MaxLanes(d);

HWY_INLINE Vector all(double value) { return hn::Set(d, static_cast<float>(value)); }
// Highway's Exp holds only within this range.
HWY_INLINE Vector exp_of(Vector x) { return hn::Exp(d, hn::Clamp(x, all(-87), all(87))); }
// Clamping and Highway's functions may turn NaN into a number. A run that has diverged must not look sound.
HWY_INLINE Vector keeping_nan(Vector x, Vector result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }
HWY_INLINE Vector sigmoid(Vector x) { return keeping_nan(x, hn::Div(all(1), hn::Add(all(1), exp_of(hn::Neg(x))))); }
HWY_INLINE Vector relu(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, all(0)), x); }

// Formula 7.1.26 of Abramowitz and Stegun, which is good to 1.5e-7. `bell` is exp(-x^2 / 2).
HWY_INLINE Vector normal_cdf(Vector x, Vector bell) {
  const Vector t = hn::Div(all(1), hn::MulAdd(hn::Abs(x), all(0.3275911 / std::numbers::sqrt2), all(1)));
  Vector series = all(1.061405429);
  for (const double term : {-1.453152027, 1.421413741, -0.284496736, 0.254829592})
    series = hn::MulAdd(series, t, all(term));
  const Vector tail = hn::Mul(hn::Mul(series, t), hn::Mul(bell, all(0.5)));
  return hn::IfThenElse(hn::Lt(x, all(0)), tail, hn::Sub(all(1), tail));
}

struct ValueAndSlope {
  Vector value;
  Vector slope;
};

HWY_INLINE ValueAndSlope activated(Activation activation, Vector x) {
  if (activation == Activation::tanh) {
    const Vector y = keeping_nan(x, hn::Tanh(d, x));
    return {y, hn::NegMulAdd(y, y, all(1))};
  }
  if (activation == Activation::sigmoid) {
    const Vector y = sigmoid(x);
    return {y, hn::NegMulAdd(y, y, y)};
  }
  if (activation == Activation::silu) {
    const Vector gate = sigmoid(x);
    return {hn::Mul(x, gate), hn::MulAdd(x, hn::NegMulAdd(gate, gate, gate), gate)};
  }
  if (activation == Activation::relu) return {relu(x), hn::IfThenZeroElse(hn::Le(x, all(0)), all(1))};
  const Vector bell = exp_of(hn::Mul(hn::Mul(x, x), all(-0.5)));
  const Vector cdf = normal_cdf(x, bell);
  return {hn::Mul(x, cdf), hn::MulAdd(hn::Mul(x, bell), all(std::numbers::inv_sqrtpi / std::numbers::sqrt2), cdf)};
}

void activate(Activation activation, float* tile, float* slope, int64_t rows, int64_t samples) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = row * tile_width; at < row * tile_width + samples; at += width) {
      const ValueAndSlope result = activated(activation, hn::Load(d, tile + at));
      hn::Store(result.value, d, tile + at);
      hn::Store(result.slope, d, slope + at);
    }
  }
}

void multiply_tiles(float* tile, const float* factors, int64_t rows, int64_t samples) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = row * tile_width; at < row * tile_width + samples; at += width)
      hn::Store(hn::Mul(hn::Load(d, tile + at), hn::Load(d, factors + at)), d, tile + at);
  }
}

template <Operation Op>
HWY_INLINE Vector operated(Vector a, Vector b, Vector alpha) {
  using enum Operation;
  switch (Op) {
    case copy: return a;
    case add: return hn::MulAdd(b, alpha, a);
    case subtract: return hn::NegMulAdd(b, alpha, a);
    case multiply: return hn::Mul(a, b);
    case divide: return hn::Div(a, b);
    case negate: return hn::Neg(a);
    case relu: return activated(Activation::relu, a).value;
    case relu_backward: return hn::IfThenZeroElse(hn::Le(b, all(0)), a);
    case tanh: return activated(Activation::tanh, a).value;
    case tanh_backward: return hn::Mul(a, hn::NegMulAdd(b, b, all(1)));
    case sigmoid: return activated(Activation::sigmoid, a).value;
    case sigmoid_backward: return hn::Mul(a, hn::NegMulAdd(b, b, b));
    case gelu: return activated(Activation::gelu, a).value;
    case gelu_backward: return hn::Mul(a, activated(Activation::gelu, b).slope);
    case silu: return activated(Activation::silu, a).value;
    case silu_backward: break;
  }
  return hn::Mul(a, activated(Activation::silu, b).slope);
}

template <Operation Op>
void apply_along(Operand a, Operand b, float alpha, float* result, int64_t count) {
  const Vector factor = hn::Set(d, alpha);
  const Vector only_a = hn::Set(d, *a.values);
  const Vector only_b = hn::Set(d, *b.values);
  int64_t at = 0;
  for (; at + width <= count; at += width) {
    hn::StoreU(operated<Op>(a.is_array ? hn::LoadU(d, a.values + at) : only_a,
                            b.is_array ? hn::LoadU(d, b.values + at) : only_b, factor),
               d, result + at);
  }
  if (const int64_t rest = count - at; rest > 0) {
    hn::StoreN(operated<Op>(a.is_array ? hn::LoadN(d, a.values + at, rest) : only_a,
                            b.is_array ? hn::LoadN(d, b.values + at, rest) : only_b, factor),
               d, result + at, rest);
  }
}

void apply(Operation operation, Operand a, Operand b, float alpha, float* result, int64_t count) {
  static constexpr auto loops = []<size_t... Ops>(std::index_sequence<Ops...>) {
    return std::array{&apply_along<static_cast<Operation>(Ops)>...};
  }(std::make_index_sequence<static_cast<size_t>(Operation::silu_backward) + 1>());
  loops[static_cast<size_t>(operation)](a, b, alpha, result, count);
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

HWY_EXPORT(activate);
HWY_EXPORT(multiply_tiles);
HWY_EXPORT(apply);
HWY_EXPORT(loss_and_delta);

void multiply_tiles(float* tile, const float* factors, int64_t rows, int64_t samples) {
  HWY_DYNAMIC_DISPATCH(multiply_tiles)(tile, factors, rows, samples);
}

void apply(Operation operation, Operand a, Operand b, float alpha, float* result, int64_t count) {
  HWY_DYNAMIC_DISPATCH(apply)(operation, a, b, alpha, result, count);
}

void activate(Activation activation, float* tile, float* slope, int64_t rows, int64_t samples) {
  HWY_DYNAMIC_DISPATCH(activate)(activation, tile, slope, rows, samples);
}

double loss_and_delta(LossKind kind, const float* outputs, const float* targets, float* delta, int64_t rows,
                      int64_t samples, float scale) {
  return HWY_DYNAMIC_DISPATCH(loss_and_delta)(kind, outputs, targets, delta, rows, samples, scale);
}

}  // namespace kindling::detail::simd
#endif

// The activations and their derivatives. A source includes it once for each instruction set, after highway.h.
#if defined(KINDLING_SIMD_CURVES) == defined(HWY_TARGET_TOGGLE)
#ifdef KINDLING_SIMD_CURVES
#undef KINDLING_SIMD_CURVES
#else
#define KINDLING_SIMD_CURVES
#endif

#include <numbers>

#include <hwy/contrib/math/math-inl.h>

#include <kindling/engine/kernels/simd/detail/vectors-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {

// Highway's Exp holds only within this range.
HWY_INLINE Vector exp_of(Vector x) { return hn::Exp(d, hn::Clamp(x, all(-87), all(87))); }
// Clamping and Highway's functions may turn NaN into a number. A run that has diverged must not look sound.
HWY_INLINE Vector keeping_nan(Vector x, Vector result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }
HWY_INLINE Vector sigmoid(Vector x) { return keeping_nan(x, hn::Div(all(1), hn::Add(all(1), exp_of(hn::Neg(x))))); }
HWY_INLINE Vector relu(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, all(0)), x); }
HWY_INLINE Vector relu6(Vector x) { return hn::IfThenElse(hn::Gt(x, all(6)), all(6), relu(x)); }

// Formula 7.1.26 of Abramowitz and Stegun, which is good to 1.5e-7. `bell` is exp(-x^2 / 2).
HWY_INLINE Vector normal_cdf(Vector x, Vector bell) {
  const Vector t = hn::Div(all(1), hn::MulAdd(hn::Abs(x), all(0.3275911 / std::numbers::sqrt2), all(1)));
  Vector series = all(1.061405429);
#pragma GCC unroll 4
  for (const double term : {-1.453152027, 1.421413741, -0.284496736, 0.254829592})
    series = hn::MulAdd(series, t, all(term));
  const Vector tail = hn::Mul(hn::Mul(series, t), hn::Mul(bell, all(0.5)));
  return hn::IfThenElse(hn::Lt(x, all(0)), tail, hn::Sub(all(1), tail));
}

// With a third of the work that the slope would need too. The ratio of polynomials is fitted to the normal distribution
// up to `reach`, and is good to 2e-7. A NaN stays.
HWY_INLINE Vector gelu_without_slope(Vector x) {
  constexpr double reach = 5.5;
  const Vector floored = hn::IfThenElse(hn::Lt(x, all(-reach)), all(-reach), x);
  const Vector within = hn::Min(floored, all(reach));
  const Vector square = hn::Mul(within, within);
  Vector above = all(2.27848084e-8);
#pragma GCC unroll 5
  for (const double term : {6.33835218e-6, 1.67792834e-4, 4.67106831e-3, 3.37583343e-2, 0.398942256})
    above = hn::MulAdd(above, square, all(term));
  Vector below = all(1.19749827e-6);
#pragma GCC unroll 5
  for (const double term : {7.32785623e-5, 1.87872115e-3, 2.85907448e-2, 0.251285703, 1.0})
    below = hn::MulAdd(below, square, all(term));
  return hn::Mul(floored, hn::MulAdd(within, hn::Div(above, below), all(0.5)));
}

struct ValueAndSlope {
  Vector value;
  Vector slope;
};

// x sigmoid(u), where `growth` is x times the derivative of u.
HWY_INLINE ValueAndSlope gated(Vector x, Vector u, Vector growth) {
  const Vector gate = sigmoid(u);
  return {hn::Mul(x, gate), hn::MulAdd(growth, hn::NegMulAdd(gate, gate, gate), gate)};
}

HWY_INLINE ValueAndSlope activated(Curve curve, Vector x) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  switch (curve) {
    case Curve::identity: break;
    case Curve::relu: return {relu(x), hn::IfThenZeroElse(hn::Le(x, all(0)), all(1))};
    case Curve::relu6: return {relu6(x), hn::IfThenZeroElse(hn::Or(hn::Le(x, all(0)), hn::Ge(x, all(6))), all(1))};
    case Curve::hardswish: {
      const Vector slope = hn::IfThenElse(hn::Lt(x, all(3)), hn::MulAdd(x, all(1.0 / 3), all(0.5)), all(1));
      return {hn::Mul(hn::Mul(x, all(1.0 / 6)), relu6(hn::Add(x, all(3)))),
              hn::IfThenZeroElse(hn::Le(x, all(-3)), slope)};
    }
    case Curve::tanh: {
      const Vector y = keeping_nan(x, hn::Tanh(d, x));
      return {y, hn::NegMulAdd(y, y, all(1))};
    }
    case Curve::sigmoid: {
      const Vector y = sigmoid(x);
      return {y, hn::NegMulAdd(y, y, y)};
    }
    case Curve::silu: return gated(x, x, x);
    case Curve::gelu: {
      const Vector bell = exp_of(hn::Mul(hn::Mul(x, x), all(-0.5)));
      const Vector cdf = normal_cdf(x, bell);
      return {hn::Mul(x, cdf), hn::MulAdd(hn::Mul(x, bell), all(inv_sqrtpi / sqrt2), cdf)};
    }
    case Curve::gelu_tanh: {  // (1 + tanh(u)) / 2 is sigmoid(2 u).
      const Vector linear = hn::Mul(x, all(2 * sqrt2 * inv_sqrtpi));
      const Vector cubic = hn::Mul(hn::Mul(x, x), hn::Mul(linear, all(0.044715)));
      return gated(x, hn::Add(linear, cubic), hn::MulAdd(cubic, all(3), linear));
    }
  }
  return {x, all(1)};
}

}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

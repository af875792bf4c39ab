// Functions of single elements: arithmetic, activations and dropout.
#include <kindling/engine/kernels/simd/detail/functions.hpp>

#include <algorithm>
#include <utility>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/engine/kernels/simd/detail/functions.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <kindling/engine/kernels/simd/detail/curves-inl.hpp>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {
namespace {

using Kind = Operation::Kind;

template <Kind Op, Curve Shape>
HWY_INLINE Vector operated(Vector a, Vector b) {
  switch (Op) {
    case Kind::add: return hn::Add(a, b);
    case Kind::subtract: return hn::Sub(a, b);
    case Kind::multiply: return hn::Mul(a, b);
    case Kind::divide: return hn::Div(a, b);
    case Kind::negate: return hn::Neg(a);
    case Kind::curve: return activated(Shape, a).value;
    case Kind::curve_backward: break;
  }
  switch (Shape) {
    case Curve::relu: return hn::IfThenZeroElse(hn::Le(b, all(0)), a);
    case Curve::tanh: return hn::Mul(a, hn::NegMulAdd(b, b, all(1)));
    case Curve::sigmoid: return hn::Mul(a, hn::NegMulAdd(b, b, b));
    default: return hn::Mul(a, activated(Shape, b).slope);
  }
}

template <Kind Op, Curve Shape = Curve::identity>
void apply_along(Operand a, Operand b, Values result, int64_t count) {
  const Vector only_a = all(a.is_array ? 0 : *a.values.floats());
  const Vector only_b = all(b.is_array ? 0 : *b.values.floats());
  along(count, [&](auto span) KINDLING_INLINED {
    span.store(result, operated<Op, Shape>(a.is_array ? span.load(a.values) : only_a,
                                           b.is_array ? span.load(b.values) : only_b));
  });
}

template <Kind Op>
constexpr auto curve_loops = []<size_t... Curves>(std::index_sequence<Curves...>) {
  return std::array{&apply_along<Op, static_cast<Curve>(Curves)>...};  // NOLINT(modernize-avoid-c-style-cast)
}(std::make_index_sequence<static_cast<size_t>(Curve::gelu_tanh) + 1>());

void apply(Operation operation, Operand a, Operand b, Values result, int64_t count) {
  const auto curve = static_cast<size_t>(operation.curve);
  switch (operation.kind) {
    case Kind::add: return apply_along<Kind::add>(a, b, result, count);
    case Kind::subtract: return apply_along<Kind::subtract>(a, b, result, count);
    case Kind::multiply: return apply_along<Kind::multiply>(a, b, result, count);
    case Kind::divide: return apply_along<Kind::divide>(a, b, result, count);
    case Kind::negate: return apply_along<Kind::negate>(a, b, result, count);
    case Kind::curve: return curve_loops<Kind::curve>[curve](a, b, result, count);
    case Kind::curve_backward: return curve_loops<Kind::curve_backward>[curve](a, b, result, count);
  }
}

// The last steps of MurmurHash3. The seed enters twice, or else two seeds would give one sequence at two offsets.
HWY_INLINE auto hash_of(uint32_t position, uint64_t seed) {
  const auto word = [](uint64_t bits) KINDLING_INLINED { return hn::Set(words, static_cast<uint32_t>(bits)); };
  auto hash = hn::Mul(hn::Add(hn::Iota(words, 0), word(position + seed)), word(0x9E3779B1));
  hash = hn::Mul(hn::Xor3(hash, hn::ShiftRight<16>(hash), word(seed >> 32)), word(0x85EBCA6B));
  hash = hn::Mul(hn::Xor(hash, hn::ShiftRight<13>(hash)), word(0xC2B2AE35));
  return hn::Xor(hash, hn::ShiftRight<16>(hash));
}

void drop(Dropout dropout, int64_t first, Values from, Values to, int64_t count) {
  const auto limit = hn::Set(words, static_cast<uint32_t>(dropout.probability * 0x1p32));
  const Vector scale = all(1 / (1 - dropout.probability));
  along(count, [&](auto span) KINDLING_INLINED {
    const auto is_dropped = hn::Lt(hash_of(static_cast<uint32_t>(first + span.at), dropout.seed), limit);
    span.store(to, hn::Mul(span.load(from), hn::IfThenZeroElse(hn::RebindMask(d, is_dropped), scale)));
  });
}

}  // namespace
}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kindling::detail::simd {

HWY_EXPORT(apply);
HWY_EXPORT(drop);

void apply(Operation operation, Operand a, Operand b, Values result, int64_t count) {
  HWY_DYNAMIC_DISPATCH(apply)(operation, a, b, result, count);
}

void drop(Dropout dropout, int64_t first, Values from, Values to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(drop)(dropout, first, from, to, count);
}

}  // namespace kindling::detail::simd
#endif

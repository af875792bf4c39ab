// What the kernels share. A source includes it once for each instruction set, after highway.h.
#if defined(KINDLING_SIMD_VECTORS) == defined(HWY_TARGET_TOGGLE)
#ifdef KINDLING_SIMD_VECTORS
#undef KINDLING_SIMD_VECTORS
#else
#define KINDLING_SIMD_VECTORS
#endif

#include <array>

#include <hwy/highway.h>

#include <kindling/engine/kernels/simd/detail/values.hpp>

/// For a lambda that works on vectors, which must stay in registers.
#undef KINDLING_INLINED
#define KINDLING_INLINED HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, lanes>;
using Vector = hn::Vec<Floats>;
using Narrow = hwy::bfloat16_t;
inline constexpr Floats d;
inline constexpr hn::Rebind<Narrow, Floats> narrows;
inline constexpr hn::RebindToUnsigned<Floats> words;
inline constexpr int64_t width = hn::MaxLanes(d);
/// Whether one instruction multiplies pairs of bfloat16 values, and adds both products.
#if HWY_ARCH_X86 && defined(HWY_NATIVE_DOT_BF16) && HWY_NATIVE_DOT_BF16
inline constexpr bool has_pairs = true;
#else
inline constexpr bool has_pairs = false;
#endif

HWY_INLINE Vector all(double value) { return hn::Set(d, static_cast<float>(value)); }

/// Brings memory into the second-level cache. It does no harm past the end of an array.
HWY_INLINE void ask_for(const void* address) { __builtin_prefetch(address, /*rw=*/0, /*locality=*/2); }

/// One vector's worth of several arrays, or at their end less. The other lanes are loaded as zeros.
template <bool Whole>
struct Span {
  int64_t at;
  int64_t count = width;

  template <class Tag>
  [[nodiscard]] HWY_INLINE hn::Vec<Tag> load(Tag tag, const hn::TFromD<Tag>* array) const {
    return Whole ? hn::LoadU(tag, array + at) : hn::LoadN(tag, array + at, count);
  }
  [[nodiscard]] HWY_INLINE Vector load(const float* array) const { return load(d, array); }
  [[nodiscard]] HWY_INLINE Vector load(const Narrow* array) const { return hn::PromoteTo(d, load(narrows, array)); }
  [[nodiscard]] HWY_INLINE Vector load(Values array) const {
    return array.is_narrow() ? load(static_cast<const Narrow*>(array.data)) : load(array.floats());
  }

  HWY_INLINE Vector store(float* array, Vector values) const {  // NOLINT(modernize-use-nodiscard)
    Whole ? hn::StoreU(values, d, array + at) : hn::StoreN(values, d, array + at, count);
    return values;
  }
  HWY_INLINE void store(Values array, Vector values) const {
    if (!array.is_narrow()) return static_cast<void>(store(array.floats(), values));
    Narrow* const to = static_cast<Narrow*>(array.data) + at;
    const auto rounded = hn::DemoteTo(narrows, values);
    Whole ? hn::StoreU(rounded, narrows, to) : hn::StoreN(rounded, narrows, to, count);
  }

  /// Puts `other` into the lanes past the end.
  [[nodiscard]] HWY_INLINE Vector only(Vector values, Vector other) const {
    return Whole ? values : hn::IfThenElse(hn::FirstN(d, count), values, other);
  }
  [[nodiscard]] HWY_INLINE Span operator+(int64_t offset) const { return {at + offset, count}; }
};

template <class Work>
HWY_INLINE void along(int64_t count, const Work& work, int64_t at = 0) {
  for (; at + width <= count; at += width) work(Span<true>{at});
  if (at < count) work(Span<false>{at, count - at});
}

/// Interleaving the two halves of a square's rows, as often as its width has bits, transposes it.
HWY_INLINE void transpose_square(std::array<Vector, width>& square) {
#pragma GCC unroll 4
  for (int done = 1; done < width; done *= 2) {
    std::array<Vector, width> next;
#pragma GCC unroll 8
    for (int i = 0; i < width / 2; ++i) {
      next[2 * i] = hn::InterleaveWholeLower(d, square[i], square[i + width / 2]);
      next[2 * i + 1] = hn::InterleaveWholeUpper(d, square[i], square[i + width / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < width; ++i) square[i] = next[i];
  }
}

}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Copies that arrange a matrix for its products.
#include <kindling/engine/kernels/simd/detail/packing.hpp>

#include <algorithm>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/engine/kernels/simd/detail/packing.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <kindling/engine/kernels/simd/detail/vectors-inl.hpp>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {
namespace {

// A matrix as lines of words that lie side by side. A line is a row if `AlongDepth`, and else runs across the rows.
template <class Value, bool Paired, bool AlongDepth>
struct Lines {
  static constexpr bool along_depth = AlongDepth;

  explicit Lines(const Packing& packing)
      : values(static_cast<const Value*>(packing.from.values.data)),
        stride(AlongDepth ? packing.from.row_stride : packing.from.column_stride),
        depth(packing.depth),
        count(AlongDepth ? packing.rows : packing.words()),
        length(AlongDepth ? packing.words() : packing.rows),
        whole_length(AlongDepth && Paired ? depth / 2 : length) {}

  template <bool Whole>
  [[nodiscard]] HWY_INLINE auto narrowed(Span<Whole> span, const Value* line) const {
    if constexpr (std::is_same_v<Value, Narrow>) {
      return span.load(narrows, line);
    } else {
      return hn::DemoteTo(narrows, span.load(line));
    }
  }

  /// It also asks for the same place of the line that comes `ahead` later.
  template <bool Whole>
  [[nodiscard]] HWY_INLINE Vector load(int64_t line, int64_t at, int64_t ahead) const {
    constexpr int64_t per_word = Paired ? 2 : 1;
    for (int64_t i = 0; i < per_word; ++i)
      ask_for(values + (AlongDepth ? (line + ahead) * stride + at * per_word + i * width
                                   : ((line + ahead) * per_word + i) * stride + at));
    if constexpr (!Paired) {
      return Span<Whole>{at, length - at}.load(values + line * stride);
    } else if constexpr (AlongDepth) {
      const auto half = [&](int64_t first) KINDLING_INLINED {
        return narrowed(Span<Whole>{first, std::clamp<int64_t>(depth - first, 0, width)}, values + line * stride);
      };
      return hn::BitCast(d, hn::Combine(hn::Twice<decltype(narrows)>(), half(2 * at + width), half(2 * at)));
    } else {
      const auto half = [&](int64_t row) KINDLING_INLINED {
        const auto bits = narrowed(Span<Whole>{at, length - at}, values + row * stride);
        return hn::PromoteTo(words, hn::BitCast(hn::Rebind<uint16_t, Floats>(), bits));
      };
      const auto low = half(2 * line);
      return hn::BitCast(d, 2 * line + 1 < depth ? hn::Or(low, hn::ShiftLeft<16>(half(2 * line + 1))) : low);
    }
  }

  const Value* values;
  int64_t stride;
  int64_t depth;
  int64_t count;
  int64_t length;
  /// Without a last word that has only one value.
  int64_t whole_length;
};

// Where word `at` of line `line` goes. A line is cut into pieces, which lie `piece_stride` apart.
struct Places {
  float* to;
  int64_t line_stride;
  int64_t piece;
  int64_t piece_stride;

  [[nodiscard]] float* of(int64_t line, int64_t at) const {
    return to + line * line_stride + at / piece * piece_stride + at % piece;
  }
};

template <class Source>
HWY_NOINLINE void copy_lines(const Source lines, const Places places) {
  for (int64_t line = 0; line < lines.count; ++line) {
    float* piece = places.to + line * places.line_stride;
    for (int64_t first = 0; first < lines.length; first += places.piece, piece += places.piece_stride) {
      for (int64_t at = first; at < std::min(first + places.piece, lines.length); at += width) {
        const bool is_whole = at + width <= lines.whole_length;
        hn::Store(is_whole ? lines.template load<true>(line, at, 4) : lines.template load<false>(line, at, 4), d,
                  piece + at - first);
      }
    }
  }
}

// Loads a square with `load(row, whole)`, and gives its transpose's rows to `store`. Past `rows`, it is zeros.
template <class Load, class Store>
HWY_INLINE void turn_square(int64_t rows, int64_t columns, bool is_whole, const Load& load, const Store& store) {
  std::array<Vector, width> square;
  if (is_whole && rows >= width) {
#pragma GCC unroll 16
    for (int i = 0; i < width; ++i) square[i] = load(i, std::true_type());
  } else {
#pragma GCC unroll 16
    for (int i = 0; i < width; ++i) square[i] = i < rows ? load(i, std::false_type()) : all(0);
  }
  transpose_square(square);
#pragma GCC unroll 16
  for (int i = 0; i < width; ++i) {
    if (i < columns) store(i, square[i]);
  }
}

template <class Source>
HWY_NOINLINE void turn_lines(const Source lines, const Places places) {
  for (int64_t line = 0; line < lines.count; line += width) {
    float* const to = places.of(0, line);
    for (int64_t at = 0; at < lines.length; at += width) {
      turn_square(
          lines.count - line, lines.length - at, at + width <= lines.whole_length,
          [&](int i, auto whole) KINDLING_INLINED { return lines.template load<whole()>(line + i, at, width); },
          [&](int i, Vector turned) KINDLING_INLINED { hn::Store(turned, d, to + (at + i) * places.line_stride); });
    }
  }
}

// `wants_rows` says whether the lines that it writes run along the depth.
template <class Value, bool Paired>
void pack_as(const Packing& packing, const Places& places, bool wants_rows) {
  const auto pack = [&](auto lines) HWY_ATTR {
    lines.along_depth == wants_rows ? copy_lines(lines, places) : turn_lines(lines, places);
  };
  packing.from.column_stride == 1 ? pack(Lines<Value, Paired, true>(packing))
                                  : pack(Lines<Value, Paired, false>(packing));
}

void pack(const Packing& packing, const Places& places, bool wants_rows) {
  const bool is_narrow = packing.from.values.is_narrow();
  if constexpr (has_pairs) {
    if (packing.is_paired)
      return (is_narrow ? pack_as<Narrow, has_pairs> : pack_as<float, has_pairs>)(packing, places, wants_rows);
  }
  (is_narrow ? pack_as<Narrow, false> : pack_as<float, false>)(packing, places, wants_rows);
}

void pack_rows(const Packing& packing, float* to, int64_t stride) {
  pack(packing, {to, stride, stride, 0}, /*wants_rows=*/true);
}

void pack_panels(const Packing& packing, float* to, int64_t panel) {
  pack(packing, {to, panel, panel, panel * packing.words()}, /*wants_rows=*/false);
}

void copy_transposed(Values from, Values to, int64_t to_stride, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; row += width) {
    const Span<false> written{row, std::min(width, rows - row)};
    for (int64_t at = 0; at < columns; at += width) {
      turn_square(
          rows - row, columns - at, at + width <= columns,
          [&](int i, auto whole) KINDLING_INLINED {
            ask_for((from + ((row + i) * columns + at + 4 * width)).data);
            return Span<whole()>{(row + i) * columns + at, columns - at}.load(from);
          },
          [&](int i, Vector turned) KINDLING_INLINED { (written + (at + i) * to_stride).store(to, turned); });
    }
  }
}

}  // namespace
}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kindling::detail::simd {

HWY_EXPORT(pack_rows);
HWY_EXPORT(pack_panels);
HWY_EXPORT(copy_transposed);

void pack_rows(const Packing& packing, float* to, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(pack_rows)(packing, to, stride);
}

void pack_panels(const Packing& packing, float* to, int64_t panel) {
  HWY_DYNAMIC_DISPATCH(pack_panels)(packing, to, panel);
}

void copy_transposed(Values from, Values to, int64_t to_stride, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(copy_transposed)(from, to, to_stride, rows, columns);
}

}  // namespace kindling::detail::simd
#endif

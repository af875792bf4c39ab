// The transforms of Winograd's method, as Lavin and Gray describe them.
#include <kindling/engine/kernels/simd/detail/winograd.hpp>

#include <utility>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/engine/kernels/simd/detail/winograd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <kindling/engine/kernels/simd/detail/vectors-inl.hpp>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kindling::detail::simd::HWY_NAMESPACE {
namespace {

template <int Rows, int Columns>
using Factors = std::array<std::array<double, Columns>, Rows>;

// Toom and Cook's matrices for these points and infinity. Points near 1 in magnitude round least.
template <int Side>
struct Matrices {
  static constexpr int size = Side + 2;
  Factors<size, size> input{};
  Factors<size, 3> weights{};
  Factors<size, Side> output_gradient{};

  constexpr Matrices() {
    const auto points = Side == 4 ? std::array{0.0, 0.625, -0.625, 1.5, -1.5} : std::array{0.0, 1.0, -1.0, 0.5, 0.0};
    for (int i = 0; i < size; ++i) {
      // The polynomial that is 0 at all other points, and its value at this one.
      double value = input[i][0] = 1;
      for (int other = 0; other < size - 1; ++other) {
        if (other == i) continue;
        for (int k = size - 1; k >= 0; --k) input[i][k] = (k > 0 ? input[i][k - 1] : 0) - points[other] * input[i][k];
        if (i < size - 1) value *= points[i] - points[other];
      }
      double power = 1;
      for (int k = 0; i < size - 1 && k < 4; ++k, power *= points[i]) {
        if (k < 3) weights[i][k] = power / value;
        if (k < Side) output_gradient[i][k] = power;
      }
    }
    weights[size - 1][2] = output_gradient[size - 1][Side - 1] = 1;
  }
};

// The matrix that takes a line of the array to points. A transform from points uses its transpose.
// NOLINTBEGIN(modernize-avoid-c-style-cast): it takes a template's argument for a cast.
template <int Side, Transform Kind>
constexpr auto factors = [] {
  if constexpr (Kind == Transform::input) {
    return Matrices<Side>().input;
  } else if constexpr (Kind == Transform::weights || Kind == Transform::weights_gradient) {
    return Matrices<Side>().weights;
  } else {
    return Matrices<Side>().output_gradient;
  }
}();
// NOLINTEND(modernize-avoid-c-style-cast)

template <int Count, class Work>
HWY_INLINE void unrolled(const Work& work) {
  [&]<int... Index>(std::integer_sequence<int, Index...>)
      KINDLING_INLINED { (work(std::integral_constant<int, Index>()), ...); }(std::make_integer_sequence<int, Count>());
}

template <int Side, Transform Kind>
struct Transformer {
  static constexpr bool to_points = Kind != Transform::output && Kind != Transform::weights_gradient;
  static constexpr int points = Side + 2;
  static constexpr int places = factors<Side, Kind>[0].size();
  static constexpr int inputs = to_points ? places : points;
  static constexpr int outputs = to_points ? points : places;
  static constexpr double factor(int to, int from) {
    return to_points ? factors<Side, Kind>[to][from] : factors<Side, Kind>[from][to];
  }

  template <class Load, class Store>
  HWY_INLINE static void line(const Load& load, const Store& store) {
    std::array<Vector, inputs> given;
    unrolled<inputs>([&](auto from) KINDLING_INLINED { given[from] = load(from); });
    unrolled<outputs>([&](auto to) KINDLING_INLINED {
      Vector sum = all(-0.0);  // Adding to it changes nothing, so the compiler leaves that out.
      unrolled<inputs>([&](auto from) KINDLING_INLINED {
        constexpr double by = factor(decltype(to)::value, decltype(from)::value);
        if constexpr (by != 0) sum = by == 1 ? hn::Add(given[from], sum) : hn::MulAdd(given[from], all(by), sum);
      });
      store(to, sum);
    });
  }

  // Along the rows, and then along the columns.
  template <class Load, class Store>
  HWY_INLINE static void square(const Load& load, const Store& store) {
    std::array<std::array<Vector, outputs>, inputs> half;
    for (int row = 0; row < inputs; ++row) {
      line([&](int column) KINDLING_INLINED { return load(row, column); },
           [&](int column, Vector value) KINDLING_INLINED { half[row][column] = value; });
    }
    for (int column = 0; column < outputs; ++column) {
      line([&](int row) KINDLING_INLINED { return half[row][column]; },
           [&](int row, Vector value) KINDLING_INLINED { store(row, column, value); });
    }
  }

  // A place that does not exist is read from zeros, or written to them, so that the loops have no branches.
  static void run(const Transformation given) {
    const Square& shape = given.square;
    alignas(Vector) std::array<float, width> nowhere{};
    std::array<float*, places * places> starts;
    std::array<int64_t, places * places> masks;
    for (int row = 0, place = 0; row < places; ++row) {
      for (int column = 0; column < places; ++column, ++place) {
        const bool exists =
            row >= shape.first[0] && row < shape.end[0] && column >= shape.first[1] && column < shape.end[1];
        starts[place] = exists ? given.array + (shape.origin + row * shape.row_stride + column * shape.column_stride)
                               : nowhere.data();
        masks[place] = exists ? -1 : 0;
      }
    }
    for (int64_t index = 0; index < given.squares; ++index) {
      for (int64_t at = 0; at < given.count; at += width) {
        const Span<false> part{0, std::min(width, given.count - at)};
        const auto place = [&](int row, int column) KINDLING_INLINED {
          float* const address =
              starts[row * places + column] + ((index * given.step + at) & masks[row * places + column]);
          ask_for(address + given.ahead);
          return address;
        };
        const auto point = [&](int row, int column) KINDLING_INLINED {
          return given.points + index * given.points_step + (row * points + column) * given.point_stride + at;
        };
        if constexpr (to_points) {
          square([&](int row, int column) KINDLING_INLINED { return part.load(place(row, column)); },
                 [&](int row, int column, Vector value) KINDLING_INLINED { hn::Store(value, d, point(row, column)); });
        } else {
          const Vector bias = given.bias != nullptr ? part.load(given.bias + at) : all(0);
          square([&](int row, int column) KINDLING_INLINED { return hn::Load(d, point(row, column)); },
                 [&](int row, int column, Vector value) KINDLING_INLINED {
                   part.store(place(row, column),
                              hn::Add(value, given.accumulate ? part.load(place(row, column)) : bias));
                 });
        }
      }
    }
  }
};

template <int Side>
constexpr auto transformers = []<int... Kinds>(std::integer_sequence<int, Kinds...>) {
  return std::array{&Transformer<Side, static_cast<Transform>(Kinds)>::run...};
}(std::make_integer_sequence<int, static_cast<int>(Transform::weights_gradient) + 1>());

void transform(const Transformation& transformation) {
  static constexpr std::array by_side{transformers<2>, transformers<3>, transformers<4>};
  by_side.at(transformation.side - 2).at(static_cast<size_t>(transformation.transform))(transformation);
}

}  // namespace
}  // namespace kindling::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kindling::detail::simd {

HWY_EXPORT(transform);

void transform(const Transformation& transformation) { HWY_DYNAMIC_DISPATCH(transform)(transformation); }

}  // namespace kindling::detail::simd
#endif

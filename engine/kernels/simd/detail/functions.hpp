#pragma once

#include <kindling/engine/kernels/simd/detail/values.hpp>

namespace kindling::detail::simd {

/// What is done to a and b, element by element.
struct Operation {
  enum class Kind {
    add,
    subtract,
    multiply,
    divide,
    negate,
    /// The curve at a.
    curve,
    /// The gradient a times the curve's slope. As in LibTorch, b is the output of tanh, sigmoid or relu, and the input
    /// of any other.
    curve_backward,
  };

  Kind kind = Kind::curve;
  Curve curve = Curve::identity;
};

/// An array, or one float32 value for all elements.
struct Operand {
  Values values;
  bool is_array = true;
};

void apply(Operation operation, Operand a, Operand b, Values result, int64_t count);

/// Whether an element is dropped is a hash of the seed and its position, so no mask is stored.
struct Dropout {
  uint64_t seed = 0;
  double probability = 0;
};

/// `first` is the position of the first element.
void drop(Dropout dropout, int64_t first, Values from, Values to, int64_t count);

}  // namespace kindling::detail::simd

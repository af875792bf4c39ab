#pragma once

#include <cmath>
#include <cstdint>

#include <kindling/engine/base/error.hpp>

// Checks of options. Each refuses NaN.
namespace kindling::detail {

inline void require_at_least(const char* name, int64_t value, int64_t least) {
  if (value < least) throw InputError(name, " must be at least ", least, ", not ", value);
}

inline void require_not_negative(const char* name, double value) {
  if (!(value >= 0 && std::isfinite(value))) throw InputError(name, " must be finite and not negative, not ", value);
}

inline void require_positive(const char* name, double value) {
  if (!(value > 0 && std::isfinite(value))) throw InputError(name, " must be finite and above 0, not ", value);
}

inline void require_fraction(const char* name, double value) {
  if (!(value >= 0 && value < 1)) throw InputError(name, " must be at least 0 and below 1, not ", value);
}

}  // namespace kindling::detail

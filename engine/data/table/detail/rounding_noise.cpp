#include <kindling/engine/data/table/detail/rounding_noise.hpp>

#include <cmath>

namespace kindling::detail {

RoundingNoise::RoundingNoise(double lowest, double highest)
    : are_few_and_close_(highest > lowest && highest - lowest <= 1e-6 * std::abs(highest)) {
  if (highest > lowest && highest - lowest <= 1e-6) step_ = std::ldexp(1.0, std::ilogb(highest - lowest) - 6);
}

void RoundingNoise::add(double value) {
  constexpr size_t few = 8;
  constexpr double printing_error = 1e-3;  // In steps, for a file that has six digits.
  if (are_few_and_close_) {
    distinct_.insert(value);
    are_few_and_close_ = distinct_.size() <= few;
  }
  if (step_ > 0 && value != 0)
    ++(std::abs(std::remainder(value, step_)) <= printing_error * step_ ? on_steps_ : off_steps_);
}

}  // namespace kindling::detail

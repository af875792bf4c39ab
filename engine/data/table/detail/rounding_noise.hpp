#pragma once

#include <cstdint>
#include <set>

namespace kindling::detail {

/// Tells from a column's values whether they are one constant and the rounding errors of computing it.
class RoundingNoise {
 public:
  RoundingNoise(double lowest, double highest);

  /// Once this is false, further values change nothing.
  [[nodiscard]] bool is_possible() const noexcept { return are_few_and_close_ || step_ > 0; }
  void add(double value);
  [[nodiscard]] bool is_likely() const noexcept { return are_few_and_close_ || on_steps_ > 4 * off_steps_; }

 private:
  /// Whether the values so far are a handful that differ only in float32's last digits.
  bool are_few_and_close_;
  std::set<double> distinct_;
  /// What a subtraction leaves is tiny, and a multiple of a power of two such as this. It is 0 for a wider column.
  double step_ = 0;
  /// The values other than 0 that are such multiples, and those that are not.
  int64_t on_steps_ = 0;
  int64_t off_steps_ = 0;
};

}  // namespace kindling::detail

#pragma once

#include <iosfwd>

#include <ATen/core/Tensor.h>

namespace kindling {

/// Whether lower or higher values are better.
enum class Goal { minimize, maximize };

/// A result on the host: one number, or a tensor of them.
class Value {
 public:
  Value(double number) noexcept : number_(number) {}
  /// Takes a CPU tensor. One with no dimensions becomes a number.
  explicit Value(const at::Tensor& tensor);

  [[nodiscard]] bool is_number() const noexcept { return !tensor_.defined(); }
  /// Throws unless this is one number.
  [[nodiscard]] double number() const;
  operator double() const { return number(); }
  /// A CPU tensor; for one number, a 0-dim float64.
  [[nodiscard]] at::Tensor tensor() const;

 private:
  double number_ = 0;
  at::Tensor tensor_;
};

std::ostream& operator<<(std::ostream& stream, const Value& value);

}  // namespace kindling

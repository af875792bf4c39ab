#pragma once

#include <any>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

namespace kindling {

/// A named tensor, or a named number that stays on the host.
struct Field {
  Field(std::string field_name, at::Tensor value) : name(std::move(field_name)), tensor(std::move(value)) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Field(std::string field_name, Number value) : name(std::move(field_name)), number(static_cast<double>(value)) {}

  /// The tensor, or the number as a 0-dim float64 tensor.
  [[nodiscard]] const at::Tensor& as_tensor() const;

  std::string name;
  mutable at::Tensor tensor;
  std::optional<double> number;
};

namespace detail {

/// What Batch and Output share. Up to four fields, with names of up to 15 characters, need no allocation.
class Fields {
 public:
  /// Adds a field, or replaces the one of that name.
  void set(Field field);
  /// Replaces tensors that require a gradient with detached ones.
  void detach() {
    for (const Field& field : fields_) {
      if (field.tensor.defined() && field.tensor.requires_grad()) field.tensor = field.tensor.detach();
    }
  }

  /// A user's own object, which Kindling passes on untouched.
  std::any payload;

 protected:
  Fields() = default;
  Fields(std::initializer_list<Field> fields);

  [[nodiscard]] const Field* find_field(std::string_view name) const noexcept;
  /// The leading dimension of the first tensor that has one, or else 1.
  [[nodiscard]] int64_t leading_size() const;
  [[noreturn]] static void throw_missing(const char* owner, std::string_view name,
                                         const std::vector<std::string>& known);
  static double number_in(const Field& field);

  mutable c10::SmallVector<Field, 4> fields_;
  std::optional<int64_t> size_;
};

}  // namespace detail
}  // namespace kindling

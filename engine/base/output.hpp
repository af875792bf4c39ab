#pragma once

#include <ranges>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/fields.hpp>

namespace kindling {

/// What a step returns. It is valid until the next step: clone a tensor that you keep.
class Output : public detail::Fields {
 public:
  Output() = default;
  Output(std::initializer_list<Field> fields) : Fields(fields) {}
  /// A bare tensor or number is named "value".
  Output(at::Tensor value) : Fields({{"value", std::move(value)}}) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Output(Number value) : Fields({{"value", value}}) {}

  /// Throws if there is no such field.
  [[nodiscard]] const at::Tensor& operator[](std::string_view name) const { return field(name).as_tensor(); }
  /// A field that was given as a plain number. A tensor is refused, because reading one waits for the device.
  [[nodiscard]] double number(std::string_view name = "value") const { return number_in(field(name)); }
  [[nodiscard]] const Field& field(std::string_view name) const {
    if (const Field* found = find(name)) return *found;
    throw_missing("the step's output", name, names());
  }
  [[nodiscard]] const Field* find(std::string_view name) const noexcept { return find_field(name); }
  [[nodiscard]] std::vector<std::string> names() const { return detail::names_of(fields_); }

  /// The number of samples that the output covers. An engine sets it to the batch's size, unless the step has set it.
  [[nodiscard]] int64_t size() const { return size_ ? *size_ : leading_size(); }
  [[nodiscard]] bool has_size() const noexcept { return size_.has_value(); }
  void set_size(int64_t samples) noexcept { size_ = samples; }

  /// The number of terms in a mean that is not over the samples, such as a loss that ignores padding. It is a 0-dim
  /// int64 tensor on the same device as the mean, and `Average` uses it as the batch's weight. It is undefined unless
  /// the step has set it.
  [[nodiscard]] const at::Tensor& count() const noexcept { return count_; }
  void set_count(at::Tensor terms) noexcept { count_ = std::move(terms); }

  void clear() noexcept {
    fields_.clear();
    payload.reset();
    size_.reset();
    count_.reset();
  }

  [[nodiscard]] auto begin() const noexcept { return fields_.begin(); }
  [[nodiscard]] auto end() const noexcept { return fields_.end(); }

 private:
  at::Tensor count_;
};

}  // namespace kindling

// Its `size` counts samples, and not the fields that it iterates over.
template <>
inline constexpr bool std::ranges::disable_sized_range<kindling::Output> = true;

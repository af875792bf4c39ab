#pragma once

#include <memory>
#include <ranges>

#include <kindling/engine/base/fields.hpp>

namespace kindling {

namespace detail {

struct Rows;

/// What a batch that only names rows gets its fields from.
class RowSource {
 public:
  virtual ~RowSource() = default;

  [[nodiscard]] virtual size_t field_count() const = 0;
  /// Whether the fields come only all at once, as under a transform.
  [[nodiscard]] virtual bool is_indivisible() const = 0;
  /// Undefined if there is no such field.
  [[nodiscard]] virtual at::Tensor gather_field(const Rows& rows, std::string_view name) const = 0;
  /// Gives `into` each field that it does not have yet.
  virtual void gather_rest(const Rows& rows, c10::SmallVector<Field, 4>& into) const = 0;
  [[nodiscard]] virtual at::Tensor row_numbers(const Rows& rows) const = 0;
};

/// Which rows of a resident data set a batch stands for: `count` entries of the source's order, from `begin`.
struct Rows {
  std::shared_ptr<const RowSource> source;
  int64_t begin = 0;
  int64_t count = 0;
};

}  // namespace detail

/// The input of a step: named tensors or numbers. A Loader's batch holds only row numbers at first, and gathers each
/// tensor when it is first asked for.
class Batch : public detail::Fields {
 public:
  Batch() = default;
  Batch(std::initializer_list<Field> fields) : Fields(fields) {}
  explicit Batch(detail::Rows rows) noexcept;

  /// Throws if there is no such field.
  [[nodiscard]] const at::Tensor& operator[](std::string_view name) const { return field(name).as_tensor(); }
  /// A field that was given as a plain number.
  [[nodiscard]] double number(std::string_view name = "input") const { return number_in(field(name)); }
  [[nodiscard]] const Field& field(std::string_view name) const;
  [[nodiscard]] const Field* find(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> names() const;

  /// The number of samples. Unless `set_size` was called, it is the leading dimension of the first tensor, or else 1.
  [[nodiscard]] int64_t size() const { return size_ ? *size_ : leading_size(); }
  /// False for a batch with no size and no fields, as in a run with no data.
  [[nodiscard]] bool has_samples() const noexcept { return size_ || !fields_.empty(); }
  void set_size(int64_t samples) noexcept { size_ = samples; }

  /// The numbers of the batch's rows in its data set; undefined unless it came from a Loader.
  [[nodiscard]] at::Tensor indices() const;
  /// The batch's rows, for a step that gathers them itself. Their `source` is null unless the batch came from a Loader.
  [[nodiscard]] const detail::Rows& rows() const noexcept { return rows_; }

  /// Whether any field has been handed out, and so may have been changed.
  [[nodiscard]] bool has_gathered() const noexcept { return !fields_.empty(); }

  /// Iterating gathers every field.
  [[nodiscard]] const Field* begin() const { return gather_all().begin(); }
  [[nodiscard]] const Field* end() const { return gather_all().end(); }

 private:
  const c10::SmallVector<Field, 4>& gather_all() const;

  detail::Rows rows_;
  mutable bool gathered_ = true;
};

}  // namespace kindling

// Its `size` counts samples, and not the fields that it iterates over.
template <>
inline constexpr bool std::ranges::disable_sized_range<kindling::Batch> = true;

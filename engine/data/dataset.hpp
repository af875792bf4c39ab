#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ATen/core/Tensor.h>

namespace kindling {

/// Where a reader keeps the inputs.
enum class Backing {
  /// Mapped if they are large.
  automatic,
  memory,
  /// In a memory-mapped file, so that they may be larger than memory.
  mapped,
};

/// How rows of varying length lie in one dimension, without their padding. Batches have them as `[rows, width]`.
struct Ragged {
  /// For each row: its first place, as int64, and its length. There are at least `width` values from each start on.
  at::Tensor starts;
  at::Tensor lengths;
  int64_t width;
  int64_t padding = 0;
  /// Whether the lengths have nothing to do with a mask's, so that a Loader trims this column by itself.
  bool has_own_length = false;
};

/// One named tensor of a data set, with a row per sample. It is stored in its own dtype, and each batch is converted to
/// `dtype` and divided by `divisor`. For example, `{"input", pixels, at::kFloat, 255}` stores bytes and delivers floats
/// between 0 and 1.
struct Column {
  std::string name;
  at::Tensor values;
  /// The dtype that batches have, if not that of `values`.
  std::optional<at::ScalarType> dtype{};
  double divisor = 1;
  /// If defined, the column is a view of just these rows of `values`: int64, on the same device.
  at::Tensor subset{};
  /// If it is set, `values` has one dimension, and `gather` gives the rows.
  std::optional<Ragged> ragged{};

  [[nodiscard]] int64_t rows() const {
    return (ragged ? ragged->starts : (subset.defined() ? subset : values)).size(0);
  }
  /// The shape and the size that all its rows would have once gathered.
  [[nodiscard]] std::vector<int64_t> shape() const;
  [[nodiscard]] size_t bytes() const;
  /// Maps row numbers of the column to row numbers of `values`.
  [[nodiscard]] at::Tensor locate(const at::Tensor& indices) const {
    return subset.defined() ? subset.index_select(0, indices) : indices;
  }
  /// A copy of those rows, not yet decoded.
  [[nodiscard]] at::Tensor gather(const at::Tensor& indices) const;
  /// Converts gathered rows to `dtype`, and divides them by `divisor`.
  [[nodiscard]] at::Tensor decode(const at::Tensor& rows) const;
};

/// Columns with the same number of rows. Copies share their memory.
class Dataset {
 public:
  Dataset() = default;
  Dataset(std::initializer_list<Column> columns);

  /// Throws if the name is taken or the number of rows differs.
  void add(Column column);
  /// Throws if there is no such column.
  [[nodiscard]] const Column& operator[](std::string_view name) const;

  [[nodiscard]] int64_t rows() const { return columns_.empty() ? 0 : columns_.front().rows(); }
  [[nodiscard]] size_t column_count() const noexcept { return columns_.size(); }
  /// What it would take on a device.
  [[nodiscard]] size_t bytes() const;

  /// A copy of those rows. The values of a ragged column are not copied, nor are mapped ones, which get a `subset`.
  [[nodiscard]] Dataset select(const at::Tensor& indices) const;
  /// Holds out a random share of the rows, the same rows that `random_split` chooses for that seed. Returns the
  /// remaining rows first, and the held-out rows second.
  [[nodiscard]] std::pair<Dataset, Dataset> split(double held_out, uint64_t seed) const;
  [[nodiscard]] Dataset to(at::Device device) const;

  [[nodiscard]] auto begin() const noexcept { return columns_.begin(); }
  [[nodiscard]] auto end() const noexcept { return columns_.end(); }

 private:
  std::vector<Column> columns_;
};

}  // namespace kindling

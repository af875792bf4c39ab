#pragma once

#include <algorithm>

#include <kindling/engine/data/detail/large_vector.hpp>
#include <kindling/engine/data/splits.hpp>

namespace kindling::detail {

/// What decides which rows are held out together.
struct SplitKeys {
  enum class Kind { random, stratified, group, time };

  [[nodiscard]] RowParts parts(const SplitOptions& options) const;
  [[nodiscard]] SplitKeys select(const std::vector<size_t>& some) const;

  Kind kind;
  size_t rows;
  /// Each row's label or group, or else its time.
  LargeVector<int32_t> keys{};
  LargeVector<double> times{};
};

/// The folds of a cross-validation, counted from 1. They cover all rows but those that `SplitKeys::parts` takes for the
/// test. By time, the rows are cut into one block more than there are folds, and a fold trains on the blocks before it.
class Folds {
 public:
  Folds(SplitKeys keys, int64_t count, double test, uint64_t seed);

  /// The fold is the test part, and that share of the rows that it may train on is the validation part.
  [[nodiscard]] RowParts parts(int64_t fold, double validation) const;
  /// 0 for a row that is never held out.
  [[nodiscard]] int32_t fold_of(size_t row) const { return std::max(0, blocks_[row]); }
  [[nodiscard]] size_t rows() const noexcept { return blocks_.size(); }

 private:
  SplitKeys keys_;
  uint64_t seed_;
  /// Each row's fold. It is -1 for a test row, and 0 for the earliest block of time.
  std::vector<int32_t> blocks_;
};

}  // namespace kindling::detail

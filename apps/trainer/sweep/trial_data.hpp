#pragma once

#include <kindling/apps/trainer/config/recipe.hpp>
#include <kindling/apps/trainer/sources/table_source.hpp>

namespace kindling::trainer::detail {

/// A worker's data. It is read again only for a trial that asks for other data than the one before.
class TrialData {
 public:
  /// 0 folds is no cross-validation.
  explicit TrialData(int64_t folds) : folds_(folds) {}

  /// With folds, the fold of that number is the test data, and the real test data is left out.
  [[nodiscard]] Splits splits(Recipe recipe, int64_t fold);
  /// For each row of the data that `splits` has last used: its fold, or 0 if it is never held out.
  [[nodiscard]] const std::vector<int32_t>& folds_of_rows() const noexcept { return folds_of_rows_; }

 private:
  void read(const Recipe& recipe);
  [[nodiscard]] Splits fold_of(Splits whole, const Recipe& recipe, int64_t fold);

  int64_t folds_;
  /// All that the data depends on.
  std::string key_;
  /// One of these two is set.
  std::optional<FoldedTable> table_;
  std::optional<Data> data_;
  std::vector<int32_t> folds_of_rows_;
};

}  // namespace kindling::trainer::detail

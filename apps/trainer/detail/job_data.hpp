#pragma once

#include <optional>

#include <kindling/apps/trainer/detail/recipe.hpp>
#include <kindling/apps/trainer/detail/splits.hpp>
#include <kindling/engine/data/loader.hpp>

namespace kindling::trainer::detail {

/// A job's rows, and the loaders that batch them as its recipe says.
class JobData {
 public:
  /// `recipe` must outlive it. Copies of `splits` share their rows.
  JobData(const Recipe& recipe, Splits splits);

  [[nodiscard]] const Splits& splits() const noexcept { return splits_; }
  [[nodiscard]] const Task& task() const noexcept { return splits_.task; }
  /// Whether the loaders from now on cut each batch to its rows' lengths.
  void cut_padding(bool cuts) noexcept { splits_.task.cuts_padding = cuts; }
  [[nodiscard]] Loader training_loader() const;
  [[nodiscard]] Loader evaluation_loader(const Dataset& rows) const;

 private:
  const Recipe* recipe_;
  Splits splits_;
  ImageTransforms transforms_;
};

}  // namespace kindling::trainer::detail

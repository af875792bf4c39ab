#pragma once

#include <optional>

#include <kindling/apps/trainer/config/recipe.hpp>
#include <kindling/apps/trainer/task/splits.hpp>
#include <kindling/engine/data/loader.hpp>

namespace kindling::trainer::detail {

/// A job's rows, and the loaders that batch them as its recipe says.
class JobData {
 public:
  /// `recipe` must outlive it. Copies of `splits` share their rows.
  JobData(const Recipe& recipe, Splits splits);

  [[nodiscard]] const Splits& splits() const noexcept { return splits_; }
  [[nodiscard]] const Task& task() const noexcept { return splits_.task; }
  /// Makes the loaders from now on cut their batches, to that many different lengths as in LoaderOptions.
  void cut_padding(int64_t max_lengths) noexcept {
    splits_.task.cuts_padding = true;
    max_lengths_ = max_lengths;
  }
  [[nodiscard]] Loader training_loader() const;
  [[nodiscard]] Loader evaluation_loader(const Dataset& rows) const;

 private:
  const Recipe* recipe_;
  Splits splits_;
  Transform for_training_;
  Transform for_evaluation_;
  int64_t max_lengths_ = 0;
};

}  // namespace kindling::trainer::detail

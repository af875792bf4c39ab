#pragma once

#include <filesystem>
#include <functional>

#include <kindling/apps/trainer/config/recipe.hpp>
#include <kindling/apps/trainer/predictor.hpp>
#include <kindling/apps/trainer/run_folder/preprocessing.hpp>

namespace kindling::trainer::detail {

/// A run's model and preprocessing, from its folder alone. Making one leaves the process's settings and seeds as they
/// are.
struct TrainedRun {
  TrainedRun(const std::filesystem::path& folder, const PredictorOptions& options, const Registry& registry);

  /// A reader's rows, checked and with their targets as the loss takes them.
  [[nodiscard]] Dataset checked(const Table& table) const;
  /// Hands such rows on as batches that the model takes. Rows of varying length come in another order.
  void for_each_batch(const Dataset& rows, const std::function<void(const Batch&)>& take) const;

  Preprocessing fitted;
  Recipe recipe;
  Model model;
  Transform transform;

 private:
  struct Files;
  TrainedRun(const Files& files, at::Device device, const Registry& registry);
};

/// What messages call the chunk of a file that begins at that row.
std::string origin_from(const std::filesystem::path& file, int64_t row);

}  // namespace kindling::trainer::detail

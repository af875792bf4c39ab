#pragma once

#include <filesystem>
#include <functional>

#include <kindling/apps/trainer/config/recipe.hpp>
#include <kindling/apps/trainer/predictor.hpp>
#include <kindling/apps/trainer/run_folder/preprocessing.hpp>

namespace kindling::trainer::detail {

/// A run's model and preprocessing, from its folder alone. A sweep's folder gives the mean of the runs that it has
/// averaged. Making one leaves the process's settings and seeds as they are.
struct TrainedRun {
  TrainedRun(const std::filesystem::path& folder, const PredictorOptions& options, const Registry& registry);
  /// The mean of their models' outputs. Throws unless they share their preprocessing.
  TrainedRun(const std::vector<std::filesystem::path>& runs, const PredictorOptions& options, const Registry& registry);

  /// Throws if there are several paths, and the run's reader takes one.
  [[nodiscard]] Input input_of(const Shards& shards) const;
  /// A reader's rows, checked and with their targets as the loss takes them.
  [[nodiscard]] Dataset checked(const Table& table) const;
  /// Hands such rows on as batches that the model takes. Rows of varying length come in another order.
  void for_each_batch(const Dataset& rows, const std::function<void(const Batch&)>& take) const;

  /// The run's metrics on the rows that `feed` passes to its argument. It is null if there are none.
  [[nodiscard]] Json score(const std::function<void(const std::function<void(const Dataset&)>&)>& feed) const;

  Preprocessing fitted;
  Recipe recipe;
  Model model;
  Transform transform;

 private:
  struct Files;
  TrainedRun(const Files& files, at::Device device, const Registry& registry);
};

/// What messages call the chunk of a file that begins at that row.
std::string origin_from(const Shards& file, int64_t row);

}  // namespace kindling::trainer::detail

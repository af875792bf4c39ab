#pragma once

#include <filesystem>
#include <optional>

#include <kindling/apps/trainer/detail/recipe.hpp>
#include <kindling/apps/trainer/detail/summary.hpp>
#include <kindling/apps/trainer/detail/task.hpp>
#include <kindling/engine/data/loader.hpp>

namespace kindling::trainer::detail {

struct JobOptions {
  std::filesystem::path folder;
  bool check_sync = false;
};

/// Everything that a config describes, loaded, checked and put together. Making one writes nothing to the run's folder.
class Job {
 public:
  Job(const Document& document, const Registry& registry, JobOptions options);

  /// Trains, and then scores the test data.
  void run();

  /// What a run would do, for `kindling check`.
  [[nodiscard]] std::string plan() const;
  /// The content of summary.json, but for its status.
  [[nodiscard]] Json summary() const;
  [[nodiscard]] const Json& config() const noexcept { return recipe_.resolved; }
  [[nodiscard]] const Model& model() const noexcept { return model_; }
  [[nodiscard]] at::Device device() const noexcept { return device_; }
  [[nodiscard]] Engine& trainer() noexcept { return trainer_; }

 private:
  [[nodiscard]] Loader evaluation_loader(const Dataset& data) const;
  void add_metrics(Engine& engine, const std::vector<Chosen<MetricFactory>>& metrics, const std::string& prefix);
  void try_one_batch();

  JobOptions options_;
  Recipe recipe_;
  at::Device device_;
  Splits splits_;
  Model model_;
  OptimizerRef optimizer_;
  Loader loader_;
  Summary summary_;
  Engine evaluator_;
  Engine trainer_;
  StepReport planned_;
  std::map<std::string, Goal> goals_;
  Json test_metrics_ = Json::object();
};

}  // namespace kindling::trainer::detail

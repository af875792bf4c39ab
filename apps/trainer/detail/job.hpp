#pragma once

#include <filesystem>
#include <optional>

#include <kindling/apps/trainer/detail/preprocessing.hpp>
#include <kindling/apps/trainer/detail/recipe.hpp>
#include <kindling/apps/trainer/detail/run_identity.hpp>
#include <kindling/apps/trainer/detail/splits.hpp>
#include <kindling/apps/trainer/detail/summary.hpp>
#include <kindling/engine/data/loader.hpp>

namespace kindling::trainer::detail {

struct JobOptions {
  std::filesystem::path folder;
  bool check_sync = false;
  std::shared_ptr<ProcessGroup> group = std::make_shared<ProcessGroup>();
  /// What the run that is resumed has fitted.
  std::optional<Preprocessing> stored{};
};

/// Everything that a config describes, loaded, checked and put together. Making one writes nothing to the run's folder.
class Job {
 public:
  Job(const Document& document, const Registry& registry, JobOptions options);

  /// Writes all that the folder needs besides weights: the config, the preprocessing and a model's source.
  void write_inputs() const;
  void train() { trainer_.run(loader_, recipe_.limits); }
  /// Gives the model the selected weights. Unless the run was interrupted, it then scores the test data, and the
  /// validation data if those weights have not been validated.
  void settle_weights();
  /// Gives the model the best weights so far by `train.select`, if there are any, and returns their epoch.
  std::optional<int64_t> restore_best();
  /// Throws unless the data and the model's file are those of the stored run.
  void require_stored_inputs() const;

  /// What a run would do, for `kindling check`.
  [[nodiscard]] std::string plan() const;
  /// How a run that did not fail has ended, as summary.json says it.
  [[nodiscard]] Json outcome() const;
  /// The rest of summary.json.
  [[nodiscard]] Json summary() const;
  [[nodiscard]] const Summary& epochs() const noexcept { return summary_; }
  [[nodiscard]] bool has_stored_inputs() const noexcept { return options_.stored.has_value(); }
  [[nodiscard]] const Json& config() const noexcept { return recipe_.resolved; }
  [[nodiscard]] const Model& model() const noexcept { return model_; }
  [[nodiscard]] at::Device device() const noexcept { return device_; }
  [[nodiscard]] Engine& trainer() noexcept { return trainer_; }

 private:
  [[nodiscard]] Loader evaluation_loader(const Dataset& data) const;
  void arrange_selection(const Run& run);
  void try_one_batch();
  void score(const Dataset& data, const std::string& prefix);

  JobOptions options_;
  Recipe recipe_;
  at::Device device_;
  Splits splits_;
  ImageTransforms transforms_;
  std::vector<std::string> model_notes_;
  Model model_;
  LossFunction loss_;
  OptimizerRef optimizer_;
  Loader loader_;
  Summary summary_;
  /// What is validated, selected and exported: the model's tensors, or their moving average.
  NamedTensors weights_;
  Handle validates_average_;
  std::shared_ptr<BestWeights> best_;
  Engine evaluator_;
  Engine trainer_;
  StepReport planned_;
  std::shared_ptr<RunIdentity> identity_;
  std::map<std::string, std::optional<Goal>> goals_;
  /// What `settle_weights` has scored.
  Json final_scores_ = Json::object();
};

}  // namespace kindling::trainer::detail

#pragma once

#include <filesystem>
#include <optional>

#include <kindling/apps/trainer/job/job_data.hpp>
#include <kindling/apps/trainer/job/learner.hpp>
#include <kindling/apps/trainer/job/selection.hpp>
#include <kindling/apps/trainer/run_folder/preprocessing.hpp>
#include <kindling/apps/trainer/run_folder/run_identity.hpp>

namespace kindling::trainer::detail {

struct JobOptions {
  std::filesystem::path folder{};
  bool check_sync = false;
  std::shared_ptr<ProcessGroup> group = std::make_shared<ProcessGroup>();
  /// What the run that is resumed has fitted.
  std::optional<Preprocessing> stored{};
  /// What `load_splits` has given for the same data, loss and classes. Without it, the job loads its own.
  std::optional<Splits> splits{};
  /// A trial, as of a sweep, has none of the built-in handlers that print or write.
  bool is_trial = false;
  /// The config of the run that is resumed, as `StoredRun` gives it. It is empty if there is none.
  Json stored_config = Json::object();
  /// If set, it is called once the job has read its data and its model, and may throw.
  std::function<void()> on_loaded{};
  /// Whether the job only describes its step, whose compiled file is not there yet.
  bool is_to_compile = false;
  // As in TrainOptions.
  bool resumes = false;
  bool is_verbose = true;
  bool stops_on_signal = true;
};

/// Joins the parts that a config describes into a run. Making one writes nothing to the run's folder.
class Job {
 public:
  Job(const Document& document, const Registry& registry, JobOptions options);

  /// Writes all that the folder needs besides weights: the config, the preprocessing and a model's source.
  void write_inputs() const;
  /// Throws unless the config, the data and the model's file are those of the stored run.
  void require_stored_inputs() const;
  /// The content of preprocessing.json.
  [[nodiscard]] std::string preprocessing() const;

  /// Whether another fit follows this one, which also has the validation rows.
  [[nodiscard]] bool refits() const { return recipe_.refit && validates(); }
  void train() { trainer_.run(loader_, recipe_.limits); }

  [[nodiscard]] int64_t iterations_within(const Limits& limits) const;
  /// What a run would do, for `kindling check`.
  [[nodiscard]] std::string plan() const;
  /// What `kindling.compile` needs to know of the step, as JSON.
  [[nodiscard]] std::string compile_plan();
  /// How a run that did not fail has ended, as summary.json says it.
  [[nodiscard]] Json outcome() const;
  /// The rest of summary.json.
  [[nodiscard]] Json summary() const;

  /// Prints a line on stderr, if this is the first rank of a verbose job.
  void tell(std::string_view line) const;

  [[nodiscard]] bool has_stored_inputs() const noexcept { return options_.stored.has_value(); }
  [[nodiscard]] const JobOptions& options() const noexcept { return options_; }
  [[nodiscard]] const Recipe& recipe() const noexcept { return recipe_; }
  [[nodiscard]] const Json& config() const noexcept { return recipe_.resolved; }
  [[nodiscard]] at::Device device() const noexcept { return data_.task().device; }
  [[nodiscard]] const JobData& data() const noexcept { return data_; }
  [[nodiscard]] const Model& model() const noexcept { return learner_.model; }
  [[nodiscard]] const std::vector<OptimizerRef>& optimizers() const noexcept { return learner_.optimizers; }
  [[nodiscard]] const Summary& epochs() const noexcept { return summary_; }
  [[nodiscard]] RunHandlers handlers() const { return RunHandlers::of(trainer_); }
  [[nodiscard]] Engine& trainer() noexcept { return trainer_; }
  [[nodiscard]] Engine& evaluator() noexcept { return evaluator_; }
  /// The goals of the evaluator's metrics, as "val/NAME", whether or not there is validation data.
  [[nodiscard]] const auto& score_goals() const noexcept { return score_goals_; }
  [[nodiscard]] Selection& selection() noexcept { return *selection_; }

 private:
  [[nodiscard]] bool validates() const { return data_.splits().validation.rows() > 0; }
  [[nodiscard]] Loader make_loader();
  [[nodiscard]] Engine make_trainer() const;
  void attach_metrics();
  void check_before_training();
  void try_one_batch();
  void attach_handlers();

  JobOptions options_;
  Recipe recipe_;
  JobData data_;
  Learner learner_;
  Loader loader_;
  Summary summary_;
  /// Each logged name's goal, if it has one.
  std::map<std::string, std::optional<Goal>> goals_;
  std::map<std::string, std::optional<Goal>> score_goals_;
  Engine evaluator_;
  Engine trainer_;
  std::unique_ptr<Selection> selection_;
  std::shared_ptr<RunIdentity> identity_;
  StepReport planned_;
};

}  // namespace kindling::trainer::detail

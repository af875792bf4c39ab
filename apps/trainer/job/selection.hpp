#pragma once

#include <optional>

#include <kindling/apps/trainer/job/job_data.hpp>
#include <kindling/apps/trainer/job/run_handlers.hpp>
#include <kindling/apps/trainer/job/summary.hpp>

namespace kindling::trainer::detail {

/// Picks the weights that a run exports, and scores them. All that it is given must outlive it.
class Selection {
 public:
  /// `select` is the config's `train.select`. If it is unset and there is no early stopping, `usual` counts.
  Selection(const Run& run, Engine& evaluator, const RunHandlers& handlers, Summary& summary,
            const Chosen<std::optional<std::string>>& select, const std::string& usual);

  /// "last", or the logged name of the metric that decides.
  [[nodiscard]] const std::string& rule() const noexcept { return rule_; }
  /// Gives the model the best weights so far by that metric, if there are any, and returns their epoch.
  std::optional<int64_t> restore_best();
  /// Gives the model the selected weights. Unless the run was interrupted, it then scores the test data, and the
  /// validation data if those weights have not been validated.
  void settle(const JobData& data);
  /// The selected weights' values, under their logged names.
  [[nodiscard]] Json metrics() const;

 private:
  void score(const JobData& data, const Dataset& rows, const std::string& prefix);

  Engine* trainer_;
  Engine* evaluator_;
  Summary* summary_;
  const Model* model_;
  /// What is validated, selected and exported: the model's tensors, or their moving average.
  NamedTensors weights_;
  Handle validates_average_;
  std::string rule_;
  std::shared_ptr<BestWeights> best_;
  /// What `settle` has scored.
  Json final_scores_ = Json::object();
};

}  // namespace kindling::trainer::detail

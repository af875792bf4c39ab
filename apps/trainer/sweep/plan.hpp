#pragma once

#include <vector>

#include <kindling/apps/trainer/config/recipe.hpp>
#include <kindling/apps/trainer/config/sweep_options.hpp>

namespace kindling::trainer::detail {

/// The trials that a config asks for. They count from 0 here, and from 1 for the user.
class SweepPlan {
 public:
  /// The registry must outlive it. A sweep that has begun keeps the defaults of its `stored_config`.
  SweepPlan(const Document& config, const Registry& registry, const Json& stored_config = {});

  /// A trial's config. Unless it names a number of threads, it has one. With folds, it has no validation data.
  [[nodiscard]] Document config_of(size_t trial) const;
  /// The same, but with folds it has the validation share that `own_validation` gives.
  [[nodiscard]] Document final_config_of(size_t trial) const;
  /// Every trial's recipe, as far as it can be read without the data, or else an error that names the trial.
  void for_each_recipe(const std::function<void(const Recipe&)>& take) const;

  [[nodiscard]] const SweepOptions& options() const noexcept { return options_; }
  [[nodiscard]] const std::vector<Json>& settings() const noexcept { return settings_; }
  [[nodiscard]] const Registry& registry() const noexcept { return *registry_; }
  [[nodiscard]] std::string place(const std::string& key) const { return config_.place(dotted("sweep", key)); }
  /// `trial 3 (optimizer.lr=0.01)`.
  [[nodiscard]] std::string name_of(size_t trial) const;
  /// `24 trials on 5 folds`.
  [[nodiscard]] std::string outline() const;

 private:
  Document config_;
  const Registry* registry_;
  SweepOptions options_;
  std::vector<Json> settings_;
  Json stored_config_;
  bool has_older_defaults_;
};

/// The share of a fold's training rows to validate on. It is 0 unless the recipe decides something by a validation
/// metric, such as when to stop. Deciding by the held-out fold would make its score too good.
double own_validation(const Recipe& recipe);

}  // namespace kindling::trainer::detail

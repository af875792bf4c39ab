#pragma once

#include <memory>
#include <vector>

#include <kindling/apps/trainer/config/document.hpp>
#include <kindling/handlers/best_weights.hpp>

namespace kindling::trainer::detail {

/// Gathers what summary.json says about the epochs.
class Summary : public Borrowable {
 public:
  static constexpr std::string_view name = "summary";

  void attach(Engine& trainer);
  /// Selects the epoch of those weights, instead of the last.
  void follow(std::shared_ptr<const BestWeights> best) { best_ = std::move(best); }

  /// Each epoch's training time, without validation.
  [[nodiscard]] const std::vector<double>& epoch_seconds() const noexcept { return epoch_seconds_; }
  [[nodiscard]] int64_t selected_epoch() const noexcept { return selected_epoch_; }
  /// The selected epoch's values, under their logged names.
  [[nodiscard]] const Json& metrics() const noexcept { return metrics_; }

  /// For a run that has stopped within an epoch: selects that one, which has training metrics and no validation.
  void select_open_epoch(Engine& trainer);
  /// Words that name an earlier epoch, if it had a clearly lower validation loss than `last_loss`. That is by default
  /// the last whole epoch's.
  [[nodiscard]] std::string better_epoch(std::optional<double> last_loss = {}) const;
  /// The last epoch whose validation loss was not clearly higher than the selected one's.
  [[nodiscard]] int64_t last_epoch_as_good() const;

  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  [[nodiscard]] bool is_clearly_above(double loss, double lower) const;

  std::shared_ptr<const BestWeights> best_;
  std::vector<double> epoch_seconds_;
  /// Each epoch's validation loss. It is NaN where that is not known.
  std::vector<double> losses_;
  int64_t selected_epoch_ = 0;
  Json metrics_ = Json::object();
};

/// Adds an engine's metrics that are single numbers to a JSON object.
void add_metrics_of(Engine& engine, const std::string& prefix, Json& object);

}  // namespace kindling::trainer::detail

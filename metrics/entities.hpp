#pragma once

#include <string>
#include <vector>

#include <kindling/engine/metric/metric.hpp>

namespace kindling {

/// The F1 of whole entities, as seqeval and CoNLL score them: one counts only with its type and both of its ends right.
/// "prediction" has logits `[N, classes, length]`, or classes `[N, length]`. Places whose target is -100 are skipped.
class EntityF1 : public Metric {
 public:
  /// `tags` has each class's tag: "O", or one of B, I, E and S with the type after it, as in "B-PER".
  explicit EntityF1(const std::vector<std::string>& tags);
  [[nodiscard]] Goal goal() const override { return Goal::maximize; }

  /// Whether the constructor takes these.
  [[nodiscard]] static bool takes(const std::vector<std::string>& tags);

 private:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override;

  /// What each class means, and then what O does. The second is on the device of the latest batch.
  at::Tensor codes_;
  mutable at::Tensor placed_codes_;
  Accumulator right_ = declare_count("right");
  Accumulator entities_ = declare_count("entities");
  Accumulator nans_ = declare_count("nans");
  Accumulator invalid_ = declare_count("invalid");
};

}  // namespace kindling

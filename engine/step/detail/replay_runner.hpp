#pragma once

#include <memory>
#include <string>

#include <kindling/engine/step/detail/step_runner.hpp>

namespace kindling {
class Engine;
}

namespace kindling::detail {

class Recording;

/// Lets another runner take a few batches, and then, if they showed that to be safe, replays its work as a graph. It
/// declines a batch of another shape, and records again when what it has assumed no longer holds.
class ReplayRunner final : public StepRunner {
 public:
  /// `inner` must take every batch. With `is_required`, a step that cannot be replayed is an error.
  ReplayRunner(Engine& engine, std::shared_ptr<StepRunner> inner, bool is_required);
  ~ReplayRunner() override;

  /// What rules a replay out before any warm-up, as a whole message.
  [[nodiscard]] static std::optional<std::string> obstacle(const Engine& engine, at::Device device);

  [[nodiscard]] std::optional<Output> run(const Batch& batch) override;
  [[nodiscard]] bool is_valid() const override { return report_.reason.empty(); }
  [[nodiscard]] const StepReport& report() const override { return report_; }

 private:
  void begin_recording(const Batch& batch);
  void give_up(const std::string& message, bool should_warn);

  Engine& engine_;
  std::shared_ptr<StepRunner> inner_;
  bool is_required_;
  std::unique_ptr<Recording> recording_;
  StepReport report_;
  /// Batches in a row that did not have the recording's shape.
  int shape_mismatches_ = 0;
};

}  // namespace kindling::detail

#pragma once

#include <memory>
#include <string>
#include <vector>

#include <kindling/engine/replay/detail/options.hpp>
#include <kindling/engine/step/detail/step_runner.hpp>

namespace kindling {
class Engine;
}

namespace kindling::detail {

class Recording;

/// Lets another runner take a few batches, and then, if they showed that to be safe, replays its work. It keeps a
/// recording for each form of batch and each phase, and records again when what they assume no longer holds.
class ReplayRunner final : public StepRunner {
 public:
  /// Further forms and phases are declined.
  static constexpr size_t max_recordings = 16;

  /// `inner` must take every batch. `reason` says why no faster path than this is taken.
  ReplayRunner(Engine& engine, std::shared_ptr<StepRunner> inner, ReplayOptions options, std::string reason);
  ~ReplayRunner() override;

  /// What rules a replay out before any warm-up, as a whole message.
  [[nodiscard]] static std::optional<std::string> obstacle(const Engine& engine, at::Device device,
                                                           const ReplayOptions& options);

  [[nodiscard]] std::optional<Output> run(const Batch& batch) override;
  [[nodiscard]] bool is_valid() const override { return !has_given_up_; }
  [[nodiscard]] const StepReport& report() const override { return report_; }

 private:
  void count_epochs();
  /// These return null if there is no recording for the batch.
  [[nodiscard]] Recording* find_recording(const Batch& batch);
  [[nodiscard]] Recording* begin_recording(const Batch& batch, uint64_t phase);
  void give_up(const std::string& message, bool should_warn);
  void report_short_epochs();

  Engine& engine_;
  std::shared_ptr<StepRunner> inner_;
  ReplayOptions options_;
  std::string reason_;
  std::vector<std::unique_ptr<Recording>> recordings_;
  StepReport report_;
  bool has_given_up_ = false;
  int64_t declined_in_a_row_ = 0;
  /// The warm-ups in a row that a change has cut short.
  int wasted_warm_ups_ = 0;
  /// It counts on across an evaluator's runs, each of which has an epoch 1.
  int64_t epochs_ = 0;
  /// The engine's epoch, and the iteration within it, at the last step.
  std::pair<int64_t, int64_t> last_place_;
};

}  // namespace kindling::detail

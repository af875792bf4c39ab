#pragma once

#include <kindling/engine/replay/detail/backend.hpp>
#include <kindling/engine/replay/detail/options.hpp>
#include <kindling/engine/replay/detail/static_batch.hpp>
#include <kindling/engine/replay/detail/watched.hpp>

namespace kindling::detail {

/// The warm-up and then the replay of a step, for one form of batch and one phase.
///
/// The warm-up runs the step's code and compares its traces. Unless the step is fixed, so does the first step of each
/// later epoch, since a number on the host may have changed.
class Recording {
 public:
  using Step = std::function<Output(const Batch&)>;

  /// `sibling` is another recording of the step, or null.
  Recording(Engine& engine, const ReplayOptions& options, const Batch& batch, at::Device device, uint64_t phase,
            const Recording* sibling);

  [[nodiscard]] bool fits(const Batch& batch, uint64_t phase) const { return phase == phase_ && batch_.fits(batch); }
  [[nodiscard]] bool is_valid() const { return !is_outdated_ && assumptions_.hold(); }
  [[nodiscard]] bool is_outdated() const noexcept { return is_outdated_; }
  [[nodiscard]] bool has_replayed() const noexcept { return has_replayed_; }
  [[nodiscard]] at::Device device() const noexcept { return device_; }
  /// The last epoch in which it was given a batch.
  [[nodiscard]] int64_t epoch() const noexcept { return epoch_; }
  /// What the warm-up or the recording has found in the way of a replay.
  [[nodiscard]] const std::optional<std::string>& fallback_reason() const noexcept { return fallback_reason_; }

  /// Takes a step on a batch that fits. It takes none and returns nothing if the recording fails, or if such a batch
  /// comes only once in an epoch, so that the step's code would have to run anyway.
  [[nodiscard]] std::optional<Output> run(const Batch& batch, const Step& step, int64_t epoch);

 private:
  using Counts = std::vector<std::pair<Replayable*, Replayable::Counters>>;

  [[nodiscard]] Counts current_counts() const;
  /// Returns the output, and by how much the parts' counters have increased.
  std::pair<Output, Counts> run_code(const Step& step);
  [[nodiscard]] Output trace(const Step& step);
  void judge(const OpTrace& trace, const Output& output);
  void record(const Step& step);
  void keep(Output output, Counts increases);
  void replay();

  EngineParts& parts_;
  at::Device device_;
  uint64_t phase_;
  bool checks_each_epoch_;
  StaticBatch batch_;
  Assumptions assumptions_;
  std::vector<at::Tensor> weights_;
  std::unique_ptr<ReplayBackend> backend_;

  /// The first step creates the optimizer's and the metrics' state. The others are compared.
  int warm_up_steps_ = 3;
  int traced_steps_ = 0;
  OpTrace trace_;
  int64_t traced_epoch_ = 0;
  int64_t epoch_ = 0;
  int64_t batches_in_epoch_ = 0;
  std::optional<std::string> fallback_reason_;
  bool is_outdated_ = false;
  bool has_replayed_ = false;

  // What each replay stands for.
  Output output_;
  Counts increases_;
  /// Of the weights. An eager step leaves gradients of its own, but a replay writes to these.
  std::vector<at::Tensor> gradients_;
  /// The places of the metrics that it updates.
  std::vector<size_t> replayed_metrics_;
};

}  // namespace kindling::detail

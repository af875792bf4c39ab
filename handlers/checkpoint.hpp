#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <kindling/engine/engine.hpp>
#include <kindling/engine/io/checkpoint_file.hpp>
#include <kindling/engine/monitor.hpp>

namespace kindling {

namespace detail {
class FolderLock;
class Worker;
}  // namespace detail

struct CheckpointOptions {
  /// When to save. A run that ends or is interrupted is saved in any case.
  Trigger when = epoch_completed;
  /// How many of the latest checkpoints to keep. With two, there is a fallback if the newest is damaged.
  int64_t keep = 2;
  /// How many of the best-scoring checkpoints to keep. One is saved whenever a new score ranks among them.
  int64_t keep_best = 0;
  /// The metric that scores checkpoints. The monitor's threshold is ignored.
  MonitorOptions monitor{};
  /// Whether the run continues from the folder, as by `resume_from`. If not, another run's checkpoints are refused.
  bool resume = false;
  /// `when` is ignored until this many seconds have passed since the last checkpoint, or since the start.
  double min_seconds = 0;
};

/// Saves the whole state of a run to a folder, as one file per checkpoint. Training pauses for a copy in memory, which
/// a thread then writes. An old file is deleted only once the new one is safe. A write error is thrown from `run`.
/// A run whose weights have ceased to be finite is not saved, with a warning, so that the good checkpoints stay.
class Checkpoint : public Borrowable {
 public:
  static constexpr std::string_view name = "checkpoint";

  explicit Checkpoint(std::filesystem::path folder, CheckpointOptions options = {});

  void attach(Engine& engine);

  /// The file with the best score so far. It is there once the run has stopped.
  [[nodiscard]] std::optional<std::filesystem::path> best_file() const;

  [[nodiscard]] StateDict save() const;
  void load(const StateDict& state);

 private:
  struct Scored {
    int64_t step;
    double score;
  };

  void lock(const Engine& engine);
  void begin(Engine& engine);
  bool ranks_among_best(int64_t step, double score);
  [[nodiscard]] bool has_waited(const Engine& engine) const;
  /// Returns false if the run has diverged, and so is not saved.
  bool write(Engine& engine);
  [[nodiscard]] std::string newly_not_finite(const Engine& engine, const StateDict& snapshot);
  [[nodiscard]] std::vector<int64_t> spared_steps() const;

  std::filesystem::path folder_;
  CheckpointOptions options_;
  Monitor monitor_;
  /// The best first.
  std::vector<Scored> best_;
  /// The best by a metric that an earlier attempt followed.
  std::vector<int64_t> formerly_best_;
  /// The step of the newest file, and the event at which it was written.
  int64_t written_step_ = -1;
  std::optional<Event> written_at_;
  std::chrono::steady_clock::time_point written_time_ = std::chrono::steady_clock::now();
  /// The tensors that were not finite in the folder's oldest checkpoint, such as masks. They are read when first
  /// needed.
  std::optional<std::set<std::string>> never_finite_;
  bool has_diverged_ = false;
  std::shared_ptr<detail::FolderLock> lock_;
  std::shared_ptr<detail::Worker> worker_;
};

/// The checkpoints in a folder, oldest first.
[[nodiscard]] std::vector<std::filesystem::path> checkpoints_in(const std::filesystem::path& folder);

/// Loads the folder's newest intact checkpoint into `engine`, and returns its path. A damaged checkpoint is reported
/// and renamed, and the logs are rewound to the intact one when the run begins. If every checkpoint is damaged, it
/// throws. With no checkpoint, the run starts from the beginning, and sets aside the logs that it finds. Every rank
/// must call it.
std::optional<std::filesystem::path> resume_from(const std::filesystem::path& folder, Engine& engine);

namespace detail {
/// As the public `resume_from`, but it changes nothing if there is no intact checkpoint and `may_begin` is false.
std::optional<std::filesystem::path> resume_from(const std::filesystem::path& folder, Engine& engine, bool may_begin);
}  // namespace detail

}  // namespace kindling

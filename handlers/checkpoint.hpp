#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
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
  /// A run that ends or is interrupted is saved in any case.
  Trigger when = epoch_completed;
  /// How many of the latest to keep. With two, there is one to fall back on.
  int64_t keep = 2;
  /// How many to keep for their score. One is saved whenever a new score is among them.
  int64_t keep_best = 0;
  /// The score. Its threshold plays no part.
  MonitorOptions monitor{};
  /// Whether the run continues from the folder, as by `resume_from`. If not, another run's checkpoints are refused.
  bool resume = false;
  /// `when` is passed over until this many seconds have gone by since the last checkpoint, or since the start.
  double min_seconds = 0;
};

/// Saves all of a run to a folder, a file at a time. Training pauses for a copy in memory, and a thread writes it. An
/// old file goes only once the new one is safe. A failure to write reaches `run`.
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
  void write(Engine& engine);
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
  std::shared_ptr<detail::FolderLock> lock_;
  std::shared_ptr<detail::Worker> worker_;
};

/// The checkpoints in a folder, oldest first.
[[nodiscard]] std::vector<std::filesystem::path> checkpoints_in(const std::filesystem::path& folder);

/// Loads the folder's newest whole checkpoint into `engine`, and returns its path. A damaged one is reported and
/// renamed. With none, the run starts from the beginning. Either way, its logs go back to that point when it begins. It
/// is collective.
std::optional<std::filesystem::path> resume_from(const std::filesystem::path& folder, Engine& engine);

namespace detail {
/// The same, but with no whole checkpoint and without `may_begin` it changes nothing.
std::optional<std::filesystem::path> resume_from(const std::filesystem::path& folder, Engine& engine, bool may_begin);
}  // namespace detail

}  // namespace kindling

#pragma once

#include <set>

#include <kindling/apps/trainer/sweep/progress.hpp>
#include <kindling/apps/trainer/sweep/standings.hpp>
#include <kindling/apps/trainer/sweep/trial_worker.hpp>
#include <kindling/apps/trainer/sweep/workers.hpp>

namespace kindling::trainer::detail {

/// Has a sweep's trials checked, trained and scored by workers. What it is given must outlive it.
class TrialRunner {
 public:
  /// `stamps` are those of the input files.
  TrialRunner(const Document& config, const SweepPlan& plan, const SweepFolder& folder, std::vector<uint64_t> stamps,
              size_t workers, const char* const* argv);

  /// Assembles every trial with its data, and throws for the first that is refused. It settles the metric and the
  /// rounds.
  void check();
  /// Runs those of the trials that have no record of the first round. With `and_the_rest`, the time left counts the
  /// later rounds too.
  void run_first_round(const std::vector<size_t>& trials, bool and_the_rest);
  /// Reads the records that others have written, and returns how many trials have one of the first round.
  size_t count_first_round();
  /// Runs the later rounds. Returns the best trial, if any has a score.
  std::optional<size_t> finish();
  void write_out_of_fold(size_t trial);

  [[nodiscard]] const Standings& standings() const noexcept { return standings_; }

 private:
  void ask(const TrialRequest& request, const Workers::Receiver& receiver, bool is_urgent = false);
  void settle_metric(const std::vector<Json>& checks);
  bool load_record(Attempt attempt);
  void run_round(const std::vector<size_t>& trials, size_t round);
  void start(Attempt attempt);
  void score(Attempt attempt, const std::vector<Json>& folds);
  void record(Attempt attempt, Json record);
  /// Of that many trials, how many go on to the next round.
  [[nodiscard]] size_t survivors_of(size_t trials) const;
  [[nodiscard]] double work_after_first_round() const;
  [[nodiscard]] double work_of_trial(size_t round) const;

  const Document& config_;
  const SweepPlan& plan_;
  const SweepFolder& folder_;
  std::vector<uint64_t> stamps_;
  /// The warnings that have been shown.
  std::set<std::string> shown_;
  Workers workers_;
  Standings standings_;
  SweepProgress progress_;
  bool expects_later_rounds_ = false;
  /// Of the last round so far. Only its predictions are kept.
  std::optional<size_t> leader_;
};

}  // namespace kindling::trainer::detail

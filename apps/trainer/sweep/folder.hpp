#pragma once

#include <filesystem>
#include <optional>

#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/apps/trainer/sweep/plan.hpp>

namespace kindling::trainer::detail {

/// What a sweep's folder holds, besides a summary, a report and `run_file::sweep`.
/// One training of a trial. Without successive halving there is only round 0.
struct Attempt {
  size_t trial;
  size_t round;
};

/// The files by which a sweep resumes, and by which its shards and workers share their results. Each appears whole.
struct SweepFolder {
  /// Throws unless a sweep may be begun here, or if it `resumes`, be continued. It changes nothing.
  void require_usable(bool resumes) const;
  /// Stores what `identity_of` has given, or throws if a sweep with another identity has begun here.
  void claim(const Json& identity) const;

  /// The first trial's config with all its defaults, or null if no sweep has begun here.
  [[nodiscard]] Json stored_config() const;

  /// What has come of an attempt, once it has finished: its "status", and its "metrics" or its "error".
  [[nodiscard]] std::optional<Json> record(Attempt attempt) const;
  void write_record(Attempt attempt, const Json& record) const;

  /// Forgets the attempts that have crashed, and what was concluded without them.
  void forget_crashes(const std::vector<size_t>& trials) const;
  /// Makes room for the run of the trial that has that place, from 1 on. The run of another, which had the place before
  /// a retry, is moved aside.
  void reserve_place(size_t place, size_t trial) const;

  /// Where a fold's predictions wait to be scored with the others.
  [[nodiscard]] std::filesystem::path predictions(Attempt attempt, int64_t fold) const;
  void remove_predictions(Attempt attempt, int64_t folds) const;
  /// Leaves only the records. Nobody else may be writing.
  void tidy() const;

  std::filesystem::path path;
};

/// All that a sweep's results depend on: its config, and the `checksums` of its input files.
Json identity_of(const SweepPlan& plan, const Json& checksums);

}  // namespace kindling::trainer::detail

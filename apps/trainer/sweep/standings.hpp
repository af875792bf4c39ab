#pragma once

#include <kindling/apps/trainer/sweep/folder.hpp>

namespace kindling::trainer::detail {

/// What is known of a sweep's trials.
struct Standings {
  /// A score that is absent or not finite is NaN.
  [[nodiscard]] double score_in(const Json& metrics) const;
  [[nodiscard]] double score_of(const Json& record) const { return score_in(record.value("metrics", Json::object())); }
  [[nodiscard]] std::vector<double> fold_scores_of(const Json& record) const;
  /// For two trials that have a score in that round. Of two equal ones, the earlier is ahead.
  [[nodiscard]] bool is_ahead(size_t trial, size_t other, size_t round) const;
  /// The trials that have a score in that round, from the best down.
  [[nodiscard]] std::vector<size_t> ranking(size_t round) const;
  /// Up to that many of the best, where a trial that has reached a later round is ahead.
  [[nodiscard]] std::vector<size_t> leaders(size_t count) const;
  /// The last round that a trial has a record of.
  [[nodiscard]] size_t round_reached(size_t trial) const;
  /// By how much that round's trials are shorter than the config says.
  [[nodiscard]] int64_t shortening(size_t round) const;

  std::string metric;
  bool maximizes = false;
  /// 1 without successive halving.
  int64_t halving = 1;
  /// For each round: the records by trial.
  std::vector<std::map<size_t, Json>> rounds{};
};

}  // namespace kindling::trainer::detail

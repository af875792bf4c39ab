#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include <kindling/apps/trainer/sweep/plan.hpp>

namespace kindling::trainer::detail {

/// The files and folders that a sweep's trials read their data and models from.
class InputFiles {
 public:
  /// This checks every trial's config, as far as that goes without the data.
  explicit InputFiles(const SweepPlan& plan);

  /// Of each one's content, by its path.
  [[nodiscard]] Json checksums() const;
  /// Of each one's size and times, which is quick to take.
  [[nodiscard]] std::vector<uint64_t> stamps() const;
  /// Throws if one has been written since it had these `stamps`.
  void require_unchanged(const std::vector<uint64_t>& earlier) const;

 private:
  /// For each: whether it names shards.
  std::map<std::string, bool> paths_;
};

}  // namespace kindling::trainer::detail

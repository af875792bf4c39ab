#pragma once

#include <string>
#include <vector>

#include <kindling/handlers/detail/timeline.hpp>
#include <kindling/handlers/profile_report.hpp>

namespace kindling::detail {

/// Keeps the first 100,000 spans of a run, on one track for the host and one for an accelerator.
class ChromeTrace {
 public:
  explicit ChromeTrace(c10::Device device) : device_(device) {}

  void add(const Timeline::Interval& interval);
  /// In Chrome's trace event format. An interval's owner is its place in `rows`.
  [[nodiscard]] std::string json(const std::vector<ProfileRow>& rows) const;

 private:
  c10::Device device_;
  std::vector<Timeline::Interval> intervals_;
};

}  // namespace kindling::detail

#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include <c10/core/Device.h>

#include <kindling/engine/observer.hpp>
#include <kindling/engine/state.hpp>

namespace kindling {

/// The time that one activity took, without that of the activities within it.
struct ProfileRow {
  /// As `Activity::describe` gives it.
  std::string name{};
  /// Empty for the time outside all activities.
  std::optional<Activity::Kind> kind{};
  int64_t calls = 0;
  /// By the device's clock, which on the CPU is the host's.
  double seconds = 0;
  /// This row's fraction of all rows' `seconds`.
  double share = 0;
  double host_seconds = 0;
  /// The part of `host_seconds` in which the device finished work that had been queued before.
  double waiting_seconds = 0;
};

/// A gradient for all rows of an embedding table, from a batch that looked up `indices` of them.
struct DenseGradient {
  int64_t rows = 0;
  int64_t width = 0;
  int64_t indices = 0;
};

/// The calls of one operator in one step on the CPU.
struct OperatorTime {
  std::string name{};
  int64_t calls = 0;
  /// Without the time of the operators that it calls, unless it has `flop`.
  double seconds = 0;
  /// The multiplications and additions that the definition of a product, a convolution or attention has. Otherwise 0.
  double flop = 0;
};

/// Where one rank's time went, in seconds.
struct RankTimes {
  /// The time that is spent neither communicating nor waiting.
  double working = 0;
  double communicating = 0;
  double waiting = 0;
};

/// What a Profiler has measured.
struct ProfileFigures {
  c10::Device device = c10::kCPU;
  int64_t iterations = 0;
  std::vector<ProfileRow> rows{};
  StepPath path = StepPath::eager;
  /// The top-level operators of one early step.
  int64_t operators = 0;
  std::vector<DenseGradient> dense_gradients{};
  /// Of that step, if it ran on the CPU.
  std::vector<OperatorTime> operator_times{};
  /// Empty for a single process.
  std::vector<RankTimes> ranks{};
};

enum class ProfileVerdict {
  /// The run has not got past the warm-up.
  unmeasured,
  starved_of_data,
  /// The run is held up by a handler or a metric.
  stalled_by_handler,
  dense_embedding,
  bound_by_overhead,
  bound_by_compute,
  /// One rank has more work than the others, or is slower at it.
  uneven_ranks,
  bound_by_communication,
};

/// The figures, with the slowest row first, and what they mean.
struct ProfileReport : ProfileFigures {
  ProfileVerdict verdict = ProfileVerdict::unmeasured;
  /// The name of the row that the verdict is about.
  std::string culprit{};
  std::string remedy{};
};

namespace detail {
/// Works out the shares and the verdict, from the figures alone. docs/slow.md gives the rules.
[[nodiscard]] ProfileReport diagnose(ProfileFigures figures);
}  // namespace detail

/// Prints a table, the verdict and the remedy.
std::ostream& operator<<(std::ostream& out, const ProfileReport& report);

}  // namespace kindling

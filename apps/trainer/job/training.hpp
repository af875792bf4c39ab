#pragma once

#include <kindling/apps/trainer/job/job.hpp>

namespace kindling::trainer::detail {

/// How a training that has not failed has ended.
struct Ending {
  /// Only the first rank has it.
  Json summary;
  bool was_interrupted = false;
  /// Of the fit that ran last.
  int64_t iteration = 0;
  /// The exit status, which tells of the signal that has interrupted it.
  int status = 0;
};

/// Trains, refits and exports, or throws. The first rank calls `on_end` while the others wait and signals are held off.
Ending train(const Document& config, const Registry& registry, const JobOptions& options,
             const std::function<void(Job&, const Ending&)>& on_end = nullptr);

}  // namespace kindling::trainer::detail

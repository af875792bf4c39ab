#pragma once

#include <kindling/apps/trainer/sweep/folder.hpp>

namespace kindling::trainer::detail {

/// What a sweep asks of a worker.
struct TrialRequest {
  enum class Kind {
    /// Assembles the trial. The answer has its "epochs", and the "goals" of the metrics that can decide.
    check,
    /// Without folds, the answer is the attempt's record. With them, the predictions go into the folder.
    train,
    /// The answer is the record of an attempt whose folds are all trained.
    score,
    write_out_of_fold,
  };

  Kind kind;
  Attempt attempt;
  int64_t fold = 1;
  /// The epochs and the iterations are divided by it.
  int64_t shortening = 1;
};

/// What tells a worker of the sweep. It reads the config for itself, so this has a checksum of it. `stamps` are
/// those that the input files had when the sweep began.
Json message_for(const TrialRequest& request, const Document& config, const SweepFolder& folder,
                 const std::vector<uint64_t>& stamps);

/// If this process is a worker, it answers such messages, and returns true. An answer has its "warnings", and the
/// "status" "completed", or else an "error" and the status "diverged", "failed", or "refused" for a fault in the config
/// or the data. The status "fatal" is for a failure that is not the trial's, such as a full disk.
bool work_if_worker(const std::function<Document()>& read_config, const Registry& registry);

}  // namespace kindling::trainer::detail

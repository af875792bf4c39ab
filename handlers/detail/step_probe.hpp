#pragma once

#include <chrono>
#include <vector>

#include <kindling/engine/device/detail/op_watcher.hpp>
#include <kindling/handlers/profile_report.hpp>

namespace kindling::detail {

/// While it lives, notes the operators and the dense embedding gradients in `figures`, in place of earlier ones.
class StepProbe final : public OpWatcher {
 public:
  explicit StepProbe(ProfileFigures& figures);

  void op_started(const at::RecordFunction& op, int depth) override;
  void op_ended(const at::RecordFunction& op, int depth) override;

 private:
  using Clock = std::chrono::steady_clock;
  struct OpenCall {
    Clock::time_point began;
    double flop;
    /// Whether its time counts for an operator around it.
    bool is_included;
    double inner_seconds = 0;
  };

  void note_dense_gradient(const at::RecordFunction& op);

  ProfileFigures& figures_;
  std::vector<OpenCall> open_;
};

}  // namespace kindling::detail

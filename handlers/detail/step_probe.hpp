#pragma once

#include <kindling/engine/device/detail/op_watcher.hpp>
#include <kindling/handlers/profile_report.hpp>

namespace kindling::detail {

/// While it lives, adds the top-level operators and the dense embedding gradients that it sees to `figures`.
class StepProbe final : public OpWatcher {
 public:
  explicit StepProbe(ProfileFigures& figures) : figures_(figures) {}

  void op_started(const at::RecordFunction& op, int depth) override;
  void op_ended(const at::RecordFunction& /*op*/, int /*depth*/) override {}

 private:
  ProfileFigures& figures_;
};

}  // namespace kindling::detail

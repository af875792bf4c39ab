#pragma once

#include <functional>
#include <string>

#include <kindling/engine/step/detail/step_runner.hpp>

namespace kindling::detail {

/// Calls the step's own code, operator by operator. It takes every batch.
class EagerRunner final : public StepRunner {
 public:
  /// `reason` says why no faster way is taken, if one was tried.
  EagerRunner(std::function<Output(const Batch&)> step, std::string reason)
      : step_(std::move(step)), report_{StepPath::eager, std::move(reason)} {}

  [[nodiscard]] std::optional<Output> run(const Batch& batch) override { return step_(batch); }
  [[nodiscard]] const StepReport& report() const override { return report_; }

 private:
  std::function<Output(const Batch&)> step_;
  StepReport report_;
};

}  // namespace kindling::detail

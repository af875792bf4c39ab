#pragma once

#include <optional>

#include <kindling/engine/state.hpp>

namespace kindling::detail {

/// One way to run a step. The StepPlanner chooses among them.
class StepRunner {
 public:
  virtual ~StepRunner() = default;

  /// Takes the step. It may decline a batch: it then changes nothing, and returns nothing.
  [[nodiscard]] virtual std::optional<Output> run(const Batch& batch) = 0;
  /// False once it has given up for good.
  [[nodiscard]] virtual bool is_valid() const { return true; }
  /// How the step is being run, and if that is eagerly, why.
  [[nodiscard]] virtual const StepReport& report() const = 0;
};

}  // namespace kindling::detail

#pragma once

#include <memory>
#include <optional>

#include <kindling/engine/base/batch.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/base/loss.hpp>
#include <kindling/engine/base/output.hpp>

namespace kindling {

class Update;

/// Forward, loss, backward and update of one kind of model, in code of its own.
class FusedStep {
 public:
  virtual ~FusedStep() = default;
  /// Does what `supervised_step` does. For a batch that it cannot take it changes nothing and returns nothing, and the
  /// batch goes through autograd.
  virtual std::optional<Output> operator()(const Batch& batch) = 0;
  /// Whether `auto` should take it. This follows from shapes and never from timing, so that runs are repeatable.
  [[nodiscard]] virtual bool pays_off() const { return true; }
};

/// Says why there is no fused step.
class NotFused : public InputError {
 public:
  using InputError::InputError;
};

/// A second base class for a module that has a fused step. `supervised_step` takes the step when it applies.
class OffersFusedStep {
 public:
  virtual ~OffersFusedStep() = default;
  /// The step borrows `update`. Throws NotFused if it does not go with that loss or update.
  [[nodiscard]] virtual std::unique_ptr<FusedStep> fused_step(const LossFunction& loss, Update& update) = 0;
};

}  // namespace kindling

#pragma once

#include <memory>
#include <optional>

#include <kindling/engine/base/batch.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/base/loss.hpp>
#include <kindling/engine/base/output.hpp>

namespace kindling {

class Update;

/// The forward pass, loss, backward pass and update of one kind of model, in one specialized routine.
class FusedStep {
 public:
  virtual ~FusedStep() = default;
  /// Does what `supervised_step` does. If it cannot take a batch, it changes nothing and returns nullopt, and the batch
  /// falls back to autograd.
  virtual std::optional<Output> operator()(const Batch& batch) = 0;
  /// Whether `auto` should take it. This follows from shapes and never from timing, so that runs are repeatable.
  [[nodiscard]] virtual bool pays_off() const { return true; }
};

/// The exception that says why no fused step applies.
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

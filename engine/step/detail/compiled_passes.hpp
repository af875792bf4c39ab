#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <c10/util/FunctionRef.h>

#include <kindling/engine/base/batch.hpp>
#include <kindling/engine/base/output.hpp>

namespace kindling::detail {

/// A model's forward and backward passes, as one piece of generated code. Between the two it calls back for the loss,
/// so the losses, their weights and their scaling are the same code as in any other step.
class CompiledPasses {
 public:
  /// Takes what `Model::outputs` would return, and gives the number to differentiate.
  using Objective = c10::function_ref<at::Tensor(Output)>;

  virtual ~CompiledPasses() = default;

  /// Whether the model is still the one that the code was generated for.
  [[nodiscard]] virtual bool applies() const = 0;
  /// What the code assumes of sizes, and this batch does not meet. It seldom takes a batch of one row.
  [[nodiscard]] virtual std::optional<std::string> unmet_condition(const Batch& batch) const = 0;
  /// Those that get a gradient.
  [[nodiscard]] virtual std::vector<at::Tensor> parameters() const = 0;
  /// The model's tensors that its forward pass changes, such as BatchNorm's statistics.
  [[nodiscard]] virtual std::vector<at::Tensor> state() const = 0;
  /// Runs both passes. Each gradient has memory of its own, and the strides of its parameter.
  [[nodiscard]] virtual std::vector<at::Tensor> gradients(const Batch& batch, Objective objective) = 0;
};

/// A second base class for a module that may be given compiled passes. `supervised_step` then takes them.
struct MayBeCompiled {
  virtual ~MayBeCompiled() = default;

  std::shared_ptr<CompiledPasses> compiled_passes;
};

}  // namespace kindling::detail

#pragma once

#include <string>

#include <kindling/engine/engine.hpp>

namespace kindling {

struct ValidationOptions {
  Trigger when = epoch_completed;
  /// Put before the name of each of the evaluator's metrics.
  std::string prefix = "val/";
  /// To validate on a part of the data. By default, one pass.
  Limits limits{};
};

/// Runs an evaluator over data, and publishes its metrics on the engine that this is attached to.
///
/// Gradients are off and tracked modules are in evaluation mode. Their modes and the random generators are restored
/// afterwards, so validating does not change how training goes.
class Validation : public Borrowable {
 public:
  static constexpr std::string_view name = "validation";

  /// Borrows the evaluator, and the data if that is an lvalue.
  template <class Data>
  Validation(Engine& evaluator, Data&& data, ValidationOptions options = {})
      : evaluator_(evaluator, "the evaluator"),
        data_(detail::as_source(std::forward<Data>(data))),
        options_(std::move(options)) {}

  void attach(Engine& trainer);
  /// Validates now.
  void operator()(Engine& trainer) const;

 private:
  detail::Ref<Engine> evaluator_;
  detail::Ref<Source> data_;
  ValidationOptions options_;
  mutable bool has_looked_for_dropout_ = false;
};

}  // namespace kindling

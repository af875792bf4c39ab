#pragma once

#include <optional>
#include <vector>

#include <kindling/engine/engine.hpp>

namespace kindling {

struct LrSearchOptions {
  double start = 1e-6;
  double end = 10;
  /// The maximum number of steps. The learning rate grows by the same factor at each step.
  int64_t iterations = 100;
  /// The old value's share in the running mean of the loss.
  double decay = 0.8;
  /// The search ends when that running mean exceeds its minimum by `divergence` * |minimum|.
  double divergence = 4;
  /// The field of the step's output that holds the loss.
  std::string field = "loss";
};

struct LrSearch {
  std::vector<double> rates{};
  /// The smoothed loss at each learning rate.
  std::vector<double> losses{};
  /// The rate at which the loss fell fastest. Nothing if it never fell.
  std::optional<double> suggestion{};
};

namespace detail {
LrSearch find_lr(Engine& engine, Optimizer& optimizer, Source& data, const LrSearchOptions& options);
}

/// Trains briefly at rising learning rates, and then restores everything that the engine tracks. Call it before you
/// attach a schedule, loggers or checkpoints. It reads the loss at every step.
template <class Data>
[[nodiscard]] LrSearch find_lr(Engine& engine, const OptimizerRef& optimizer, Data&& data,
                               const LrSearchOptions& options = {}) {
  return detail::find_lr(engine, *optimizer, *detail::as_source(std::forward<Data>(data)), options);
}

}  // namespace kindling

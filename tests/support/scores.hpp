#pragma once

#include "support/common.hpp"

namespace test {

/// A run of one iteration per epoch. Its weight is the epoch's number, and it publishes the next of `scores` as
/// "score".
struct ScoredRun {
  explicit ScoredRun(Numbers given, const kd::Trigger& when = kd::epoch_completed) : scores(std::move(given)) {
    engine.track("model", weight);
    engine.on(when, [this] { engine.publish("score", scores.at(engine.epoch() - 1)); }, {kd::Stage::evaluation});
  }

  const kd::State& run() { return engine.run(Ints{0}, {.epochs = std::ssize(scores)}); }

  Numbers scores;
  at::Tensor weight = floats({0});
  kd::Engine engine{[this] { weight.add_(1); }};
};

}  // namespace test

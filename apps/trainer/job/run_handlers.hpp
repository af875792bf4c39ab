#pragma once

#include <vector>

#include <kindling/engine/engine.hpp>
#include <kindling/handlers/checkpoint.hpp>
#include <kindling/handlers/early_stopping.hpp>
#include <kindling/handlers/report.hpp>
#include <kindling/handlers/time_limit.hpp>
#include <kindling/handlers/weight_average.hpp>

namespace kindling::trainer::detail {

/// The handlers that the trainer itself works with. A HandlerFactory attaches what it likes and returns nothing, so
/// they are looked up. A user's handler may add or remove some during the run, so do not keep the result.
struct RunHandlers {
  static RunHandlers of(const Engine& trainer) {
    return {trainer.attached<Checkpoint>(), trainer.attached<EarlyStopping>(), trainer.attached<Report>(),
            trainer.attached<TimeLimit>(), trainer.attached<WeightAverage>()};
  }

  std::vector<Checkpoint*> checkpoints;
  std::vector<EarlyStopping*> stoppers;
  std::vector<Report*> reports;
  std::vector<TimeLimit*> time_limits;
  std::vector<WeightAverage*> averages;
};

}  // namespace kindling::trainer::detail

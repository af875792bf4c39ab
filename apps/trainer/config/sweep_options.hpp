#pragma once

#include <optional>
#include <string>

#include <kindling/apps/trainer/config/document.hpp>
#include <kindling/apps/trainer/section.hpp>

namespace kindling::trainer::detail {

inline constexpr int64_t max_trials = 10'000;

/// The config's "sweep".
struct SweepOptions {
  std::optional<std::string> metric{};
  /// 0 for no cross-validation.
  int64_t folds = 0;
  Json parameters{};
  std::optional<int64_t> trials{};
  std::optional<int64_t> halving{};
  int64_t average = 1;
};

inline SweepOptions sweep_keys(Section& root) {
  SweepOptions options;
  root.section("sweep", "For kindling sweep: which settings to try, and how to score them.", [&](Section& section) {
    options.metric = section.optional<std::string>(
        "metric", "What decides, under its logged name, such as val/mae. By default the first of the metrics.");
    options.folds =
        section
            .optional<int64_t>("folds", "Cross-validates with this many folds, and leaves data.validation unused.",
                               {.at_least = 2, .at_most = 100})
            .value_or(0);
    options.parameters = open_object(
        section, "parameters",
        R"(For each dotted key: a list of values, or a range such as {"min": 0.001, "max": 0.1, "scale": "log"}.)");
    options.trials = section.optional<int64_t>(
        "trials", "Draws this many settings at random. By default, every combination of the lists is tried.",
        {.at_least = 1, .at_most = max_trials});
    options.halving = section.optional<int64_t>(
        "halving", "Successive halving: each round keeps one trial in this many, and trains that many times as long.",
        {.at_least = 2, .at_most = 100});
    options.average = section.get(
        "average", options.average,
        "Trains this many of the best trials as runs. Their mean is the model that eval, predict and export take.",
        {.at_least = 1, .at_most = 100});
  });
  return options;
}

}  // namespace kindling::trainer::detail

#pragma once

#include <kindling/apps/trainer/detail/recipe.hpp>

// What training and evaluating both make of a recipe.
namespace kindling::trainer::detail {

DataRequest request_of(const Recipe& recipe, std::shared_ptr<const InputReader> stored);

/// Loads, checks and splits the recipe's data. `stored` is the reader of a run that has begun, or null.
Splits load_splits(const Recipe& recipe, std::shared_ptr<const InputReader> stored);

/// Sets the process's threads and floating-point modes.
void set_up_arithmetic(const Recipe& recipe, int ranks_on_machine = 1);

/// Adds "loss" and these metrics, and returns their names and goals.
std::map<std::string, Goal> add_metrics(Engine& engine, const std::vector<Chosen<MetricFactory>>& metrics,
                                        const Task& task);

}  // namespace kindling::trainer::detail

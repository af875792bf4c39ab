#pragma once

#include <kindling/apps/trainer/config/recipe.hpp>

// What training and evaluating both make of a recipe.
namespace kindling::trainer::detail {

DataRequest request_of(const Recipe& recipe, std::shared_ptr<const InputReader> stored);

/// Loads, checks and splits the recipe's data. `stored` is the reader of a run that has begun, or null.
Splits load_splits(const Recipe& recipe, std::shared_ptr<const InputReader> stored, bool is_verbose = true);

/// Sets the process's threads and floating-point modes.
void set_up_arithmetic(const Recipe& recipe, int ranks_on_machine = 1);

/// Adds "loss" and these metrics, and returns their names and goals.
std::map<std::string, Goal> add_metrics(Engine& engine, const std::vector<Chosen<MetricFactory>>& metrics,
                                        const Task& task);

/// The failure itself, unless it is that a GPU has run out of memory. That becomes one line with the remedies.
std::exception_ptr with_remedies(const std::exception_ptr& failure, const Recipe& recipe);

}  // namespace kindling::trainer::detail

#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>

#include <kindling/apps/trainer/registry.hpp>
#include <kindling/apps/trainer/task/splits.hpp>

// What a task's targets mean for its loss and its metrics.
namespace kindling::trainer::detail {

/// The config's "classes".
struct ClassOptions {
  /// By label, or "balanced".
  std::variant<std::map<std::string, double>, std::string> weights{};
  std::optional<std::string> positive{};
  std::optional<double> threshold{};
};

/// Fills in the task's class weights, positive class and threshold, and warns of an imbalance that is left as it is.
void settle_classes(const ClassOptions& options, Splits& splits);

/// 2 for a binary task, and 0 for regression.
int64_t class_count(const Task& task);
/// -100 if the task has a label per position.
std::optional<int64_t> ignored_label_of(const Task& task);
/// Empty for -1.
std::string class_label(const Task& task, int64_t index);

/// With the task's class weights, if it has any.
LossFunction loss_for(const LossChoice& loss, const Task& task);

/// For a task with two classes: the positive class's logit, and whether the target is that class. With `at_threshold`,
/// the logit is shifted so that it is above 0 where that class is predicted.
MetricTransform as_binary(const Task& task, bool at_threshold);

/// A regression model's outputs, in the targets' own units.
std::function<at::Tensor(const at::Tensor&)> to_own_units(const Task& task);

/// Adds a metric in the targets' own units, and with several named targets also "NAME/TARGET" for each. Returns the
/// names and their goals.
std::map<std::string, Goal> add_task_metric(Engine& engine, const std::string& name, const MetricFactory& make,
                                            const Task& task);

}  // namespace kindling::trainer::detail

#pragma once

#include <kindling/apps/trainer/registry.hpp>
#include <kindling/engine/monitor.hpp>

namespace kindling::trainer::detail {

void add_data_sources(Catalogue<DataFactory>& data);
void add_models(Catalogue<ModelChoice>& models);
void add_losses(Catalogue<LossChoice>& losses);
void add_optimizers(Catalogue<OptimizerFactory>& optimizers);
void add_schedules(Catalogue<HandlerFactory>& schedules);
void add_handlers(Catalogue<HandlerFactory>& handlers);
void add_metric_types(Catalogue<MetricFactory>& metrics);
void add_regression_metrics(Catalogue<MetricFactory>& metrics);
void add_loggers(Catalogue<HandlerFactory>& handlers);

inline Rule not_negative() { return {.at_least = 0}; }
inline Rule fraction() { return {.at_least = 0, .below = 1}; }

std::shared_ptr<Metric> confusion_matrix_for(const Task& task);

/// Reads "every": after each epoch, and also once in so many iterations.
Trigger every_key(Section& section, const std::string& verb);

using MonitorFactory = std::function<MonitorOptions(const Run&)>;
/// Reads the keys of whatever follows a metric: "metric" and "goal".
MonitorFactory metric_keys(Section& section);
/// The same, and "threshold" and "relative".
MonitorFactory monitor_keys(Section& section, const MonitorOptions& defaults);

/// The monitor for a value under its logged name, such as "train/loss". Throws if the run has no such value.
MonitorOptions monitor_of(const Run& run, const std::string& name);
/// The reverse.
std::string logged_name(const Run& run, const MonitorOptions& monitor);

}  // namespace kindling::trainer::detail

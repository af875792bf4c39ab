#pragma once

#include <kindling/apps/trainer/sweep/standings.hpp>

// What a finished sweep tells of its trials.
namespace kindling::trainer::detail {

/// The content of trials.csv.
std::string trials_table(const SweepPlan& plan, const Standings& standings);

/// The content of summary.json, without what the best run adds.
Json sweep_summary(const SweepPlan& plan, const Standings& standings, size_t best);

/// The content of report.html.
std::string sweep_page(const std::string& title, const SweepPlan& plan, const Standings& standings,
                       const Json& summary);

/// A trial's last record, in which the status is "stopped" if successive halving has ended it early.
Json last_record(const Standings& standings, size_t trial);

/// The standard deviation, with the number of values as its divisor.
double deviation_of(const std::vector<double>& values);

}  // namespace kindling::trainer::detail

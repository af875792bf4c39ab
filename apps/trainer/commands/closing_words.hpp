#pragma once

#include <filesystem>

#include <kindling/apps/trainer/config/document.hpp>

namespace kindling::trainer::detail {

/// If stderr is a terminal, it tells a person there how a run has ended, and what to try next. `headline` is the first
/// line, and `metrics` has the scores under their logged names. `data` is that section of the run's config.
void print_closing_words(const std::string& headline, const Json& metrics, const std::filesystem::path& folder,
                         const Json& data);

/// The headline for a run's summary.
std::string headline_of(const Json& summary, const std::string& selection_rule);

}  // namespace kindling::trainer::detail

// How a command's failure is told.
#pragma once

#include <exception>
#include <string>

#include <kindling/apps/trainer/detail/recipe.hpp>

namespace kindling::trainer::detail {

/// Prints a warning or an error on stderr.
void report(const char* kind, const std::string& message);

/// Prints the failure, and returns the command's exit status.
int report_failure(const std::exception_ptr& failure);

/// The failure itself, unless it is that a GPU has run out of memory. That becomes one line with the remedies.
std::exception_ptr with_remedies(const std::exception_ptr& failure, const Recipe& recipe);

}  // namespace kindling::trainer::detail

// How a command's failure is told.
#pragma once

#include <exception>
#include <string>

namespace kindling::trainer::detail {

inline constexpr int exit_failure = 1;
inline constexpr int exit_bad_input = 2;

/// Prints a warning or an error on stderr.
void report(const char* kind, const std::string& message);

/// Prints the failure, and returns the command's exit status.
int report_failure(const std::exception_ptr& failure);

}  // namespace kindling::trainer::detail

// The trainer's stdout and stderr.
#pragma once

#include <ostream>
#include <string_view>

namespace kindling::trainer::detail {

/// Makes a write to a closed stream, a broken pipe or a file at its size limit an error, which does not end the
/// process.
void guard_standard_streams();

/// Whether stdout is a pipe that nobody reads any more, as under `| head`.
bool has_reader_gone();

/// Prints one line, with its control characters escaped.
void print_line(std::ostream& stream, std::string_view line);

/// Stdout for a user's data. It escapes control characters on a terminal, and leaves them as they are for a program.
std::ostream& data_output();

}  // namespace kindling::trainer::detail

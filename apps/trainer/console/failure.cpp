#include <kindling/apps/trainer/console/failure.hpp>

#include <csignal>
#include <iostream>

#include <unistd.h>

#include <kindling/apps/trainer/console/standard_streams.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>

namespace kindling::trainer::detail {

void report(const char* kind, const std::string& message) {
  // A progress bar may be on the line.
  std::cerr << c10::str(isatty(STDERR_FILENO) == 1 ? "\r\x1b[K" : "", "kindling: ", kind, ": ",
                        kindling::detail::printable(message), '\n');
}

int report_failure(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const InputError& error) {
    report("error", error.what());
    return exit_bad_input;
  } catch (...) {
    if (!std::cout && has_reader_gone()) return 128 + SIGPIPE;  // Silently, as other programs do.
    report("error", describe(failure));
    return exit_failure;
  }
}

}  // namespace kindling::trainer::detail

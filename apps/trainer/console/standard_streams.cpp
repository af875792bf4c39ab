#include <kindling/apps/trainer/console/standard_streams.hpp>

#include <csignal>
#include <iostream>
#include <sstream>

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <kindling/engine/base/detail/names.hpp>

namespace kindling::trainer::detail {
namespace {

// It takes whole lines.
class TerminalBuffer final : public std::streambuf {
  std::streamsize xsputn(const char* text, std::streamsize size) override {
    std::istringstream lines(std::string(text, size));
    for (std::string line; std::getline(lines, line);) print_line(std::cout, line);
    return std::cout ? size : 0;
  }
};

}  // namespace

void guard_standard_streams() {
  // The next file to be opened would get a closed stream's number, and with it all that is printed.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

bool has_reader_gone() {
  pollfd output{STDOUT_FILENO, POLLOUT, 0};
  return poll(&output, 1, 0) == 1 && (output.revents & POLLERR) != 0;
}

void print_line(std::ostream& stream, std::string_view line) { stream << kindling::detail::printable(line) + '\n'; }

std::ostream& data_output() {
  static TerminalBuffer buffer;
  static std::ostream terminal(&buffer);
  return isatty(STDOUT_FILENO) == 1 ? terminal : std::cout;
}

}  // namespace kindling::trainer::detail

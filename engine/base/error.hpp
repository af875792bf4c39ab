#pragma once

#include <functional>
#include <stdexcept>
#include <string>

#include <c10/util/StringUtil.h>

namespace kindling {

/// What Kindling throws. The message is its arguments, streamed one after the other.
class Error : public std::runtime_error {
 public:
  template <class... Parts>
  explicit Error(const std::string& first, const Parts&... rest) : std::runtime_error(c10::str(first, rest...)) {}
};

/// A fault in an option, a file or the data, as opposed to a failure while running.
class InputError : public Error {
 public:
  using Error::Error;
};

using WarningSink = std::function<void(const std::string& message)>;

/// Sends warnings to `sink`, which is called on the thread that raises them. Returns the previous sink. By default
/// warnings go to stderr, and a null sink silences them.
WarningSink set_warning_sink(WarningSink sink);

/// Hands a message to the warning sink.
void warn(const std::string& message);

/// An exception's message, without the stack trace that LibTorch's exceptions carry.
[[nodiscard]] std::string describe(const std::exception_ptr& exception);

}  // namespace kindling

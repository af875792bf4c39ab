#include <kindling/engine/base/error.hpp>

#include <iostream>
#include <mutex>
#include <utility>

#include <c10/util/Exception.h>

namespace kindling {
namespace {

struct Warnings {
  std::recursive_mutex mutex;
  WarningSink sink = [](const std::string& message) { std::cerr << "kindling: warning: " + message + '\n'; };
};

Warnings& warnings() {
  static Warnings instance;
  return instance;
}

}  // namespace

WarningSink set_warning_sink(WarningSink sink) {
  const std::scoped_lock lock(warnings().mutex);
  return std::exchange(warnings().sink, std::move(sink));
}

void warn(const std::string& message) {
  const std::scoped_lock lock(warnings().mutex);
  if (warnings().sink) warnings().sink(message);
}

std::string describe(const std::exception_ptr& exception) {
  if (!exception) return {};
  try {
    std::rethrow_exception(exception);
  } catch (const c10::Error& error) {
    return error.what_without_backtrace();
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

}  // namespace kindling

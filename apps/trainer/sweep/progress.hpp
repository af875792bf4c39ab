#pragma once

#include <chrono>
#include <cmath>
#include <iostream>

#include <c10/util/StringUtil.h>
#include <unistd.h>

#include <kindling/apps/trainer/console/standard_streams.hpp>
#include <kindling/engine/base/detail/names.hpp>

namespace kindling::trainer::detail {

/// A sweep's lines on stderr. Work is counted in trainings of full length.
class SweepProgress {
 public:
  explicit SweepProgress(double work = 0) : left_(work) {}

  /// For work that was done before the sweep was resumed.
  void skip(double work) { left_ -= work; }
  /// On a terminal, it updates a line that the next `print` replaces.
  void advance(double work) {
    left_ -= work;
    done_ += work;
    if (is_terminal_) std::cerr << clear_line << state() << std::flush;
  }
  void print(const std::string& line) const {
    print_line(std::cerr << (is_terminal_ ? clear_line : ""), line + "; " + state());
  }

 private:
  static constexpr const char* clear_line = "\r\x1b[K";

  [[nodiscard]] std::string state() const {
    if (done_ == 0) return "the time left is not known yet";
    const double left = std::max(left_, 0.0);
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
    return c10::str(std::lround(100 * done_ / (done_ + left)), "% done, ",
                    kindling::detail::format_duration(seconds * left / done_), " left");
  }

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool is_terminal_ = isatty(STDERR_FILENO) == 1;
  double left_;
  double done_ = 0;
};

}  // namespace kindling::trainer::detail

#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace kindling::detail {

/// What a fused step or a recording takes for granted, and a handler may change. It is checked at every step.
class Assumptions {
 public:
  /// Assumes that `read` goes on returning what it returns now.
  template <class Read>
  void add(const Read& read) {
    checks_.emplace_back([read, first = read()] { return read() == first; });
  }
  [[nodiscard]] bool hold() const {
    return std::ranges::all_of(checks_, [](const auto& holds) { return holds(); });
  }

 private:
  std::vector<std::function<bool()>> checks_;
};

}  // namespace kindling::detail

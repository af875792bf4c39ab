#pragma once

#include <set>
#include <string>

#include <kindling/engine/base/state_dict.hpp>

// What the dashboards' sinks share.
namespace kindling::detail {

/// `text` with U+FFFD in place of whatever is not UTF-8.
[[nodiscard]] std::string valid_utf8(const std::string& text);

/// Keeps a curve to one point per step, although an iteration's row and an epoch's may both have its name.
class OncePerStep {
 public:
  /// Whether `name`, which must be UTF-8, is new at this step.
  bool admit(int64_t step, const std::string& name);

  [[nodiscard]] StateDict save() const;
  /// Empty means that nothing has been seen.
  void load(const StateDict& state);

 private:
  int64_t step_ = -1;
  std::set<std::string> names_;
};

}  // namespace kindling::detail

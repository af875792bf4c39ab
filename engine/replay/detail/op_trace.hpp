#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <c10/core/Device.h>
#include <c10/core/Storage.h>

#include <kindling/engine/distributed/detail/interlude.hpp>

namespace kindling::detail {

/// All that a recording would freeze of some work: its operators, their scalar arguments and shapes, and the addresses
/// of the tensors that it did not make itself. Work whose traces are equal can be replayed in its own place.
struct OpTrace {
  struct Call {
    std::string op;
    std::string arguments;

    bool operator==(const Call&) const = default;
  };

  std::vector<Call> calls;
  /// What stands in the way of a replay, such as an operator that worked on another device.
  std::optional<std::string> obstacle;
  /// The memory of the tensors that the work did not make, so that no later tensor gets one of their addresses.
  std::vector<c10::Storage> held;
  std::vector<RecordedInterlude> interludes;

  /// Runs `work`, whose tensors should be on `device`.
  static OpTrace of(c10::Device device, const std::function<void()>& work);
  /// Runs `work`, and adds its interludes. `on_interlude` is called before each.
  void add_interludes_of(const std::function<void()>& work, const std::function<void()>& on_interlude = [] {});

  /// How the next step's trace differs from this one, if it does.
  [[nodiscard]] std::optional<std::string> difference(const OpTrace& next) const;
};

}  // namespace kindling::detail

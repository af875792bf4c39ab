#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include <c10/core/Event.h>
#include <c10/core/Stream.h>

namespace kindling::detail {

/// Cuts time into intervals, by the host's clock and by the device's, without making the host wait.
class Timeline {
 public:
  /// In seconds since the first cut.
  struct Span {
    double start;
    double seconds;
  };
  struct Interval {
    size_t owner;
    Span host;
    /// On the CPU, the same as `host`.
    Span device;
    /// Whether, by its end, the device had done all that was queued before it.
    bool caught_up;
  };

  /// `receiver` gets the intervals in order, each once the device has passed its end.
  Timeline(c10::Device device, std::function<double()> clock, std::function<void(const Interval&)> receiver);

  /// Takes the current stream for the one to time. Returns false if the device is too far behind for more cuts.
  [[nodiscard]] bool prepare();
  /// Ends the interval since the last cut. With no owner, that interval is dropped.
  void cut(std::optional<size_t> owner);
  /// Waits for the device, and delivers all intervals.
  void finish();

 private:
  struct Cut {
    std::optional<size_t> owner;
    double host;
    bool caught_up = false;
    std::optional<c10::Event> event{};
  };

  void deliver_ready();
  void deliver(Cut next);

  c10::Device device_;
  std::function<double()> clock_;
  std::function<void(const Interval&)> receiver_;
  std::optional<c10::Stream> stream_;
  std::optional<double> origin_;
  std::deque<Cut> pending_;
  std::optional<Cut> last_;
  double device_time_ = 0;
  std::vector<c10::Event> spare_events_;
};

}  // namespace kindling::detail

#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include <kindling/engine/device/readback.hpp>
#include <kindling/engine/log.hpp>
#include <kindling/engine/metric/metric.hpp>

namespace kindling::detail {

/// Rows whose values are still on their way from the device. They are delivered in the order requested.
class ReadQueue {
 public:
  /// Each value of `row` is known already, or is a placeholder for one of the snapshots or tensors.
  struct Pending {
    struct MetricRead {
      size_t index;
      std::shared_ptr<Metric> metric;
      MetricSnapshot snapshot;
    };

    LogRow row;
    std::function<void(const LogRow&)> receiver;
    std::vector<MetricRead> metrics{};
    std::vector<Readback> tensors{};
  };

  void push(Pending pending);
  [[nodiscard]] bool empty() const noexcept { return pending_.empty(); }
  /// Delivers the rows that have arrived, without waiting.
  void deliver_ready();
  /// Waits for every row, and delivers it.
  void deliver_all();

 private:
  void deliver_first();

  std::deque<Pending> pending_;
};

}  // namespace kindling::detail

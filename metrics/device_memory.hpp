#pragma once

#include <kindling/engine/metric/metric.hpp>

namespace kindling {

enum class MemoryFigure {
  /// The maximum memory allocated for tensors at any time since the process began, including within steps.
  peak,
  /// The maximum memory allocated for tensors after a step.
  allocated,
  /// The maximum memory that LibTorch held after a step, including its cache.
  reserved,
};

/// A GPU's memory in bytes, as its allocator counts it on the host. It has no inputs, and never waits.
class DeviceMemory : public Metric {
 public:
  explicit DeviceMemory(at::Device device, MemoryFigure figure = MemoryFigure::peak);

 protected:
  void accumulate(MetricState& state, const MetricInputs& inputs) const override;
  [[nodiscard]] Value finish(const MetricState& state) const override { return state.number(bytes_); }

 private:
  at::Device device_;
  MemoryFigure figure_;
  Accumulator bytes_ = declare("bytes", {.dtype = at::kLong, .merge = Merge::max});
};

}  // namespace kindling

#pragma once

#include <memory>

#include <c10/core/Device.h>

#include <kindling/engine/kernels/cuda/detail/launch.hpp>

namespace kindling::detail::cuda {

/// Queues kernels on a device's current stream.
class Launcher {
 public:
  virtual ~Launcher() = default;

  /// Readies the device, and returns the most shared floats that a block may have there. Throws NotFused if the kernels
  /// cannot run on it.
  virtual int prepare(c10::Device device) = 0;
  virtual void launch(c10::Device device, const Kernel& kernel, const Grid& grid) = 0;
  virtual void sort(c10::Device device, const Sorting& sorting) = 0;
};

/// The one that CMake chose, unless a test has put another in its place. It is null in a build without nvcc.
std::unique_ptr<Launcher>& launcher();

}  // namespace kindling::detail::cuda

#pragma once

#include <memory>

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

namespace kindling {

namespace detail {
class WeightCasts;
}

/// The arithmetic of matrix products and convolutions. Weights, and their updates, stay float32.
enum class Precision {
  float32,
  bfloat16,
  /// Its narrow range needs loss scaling: see UpdateOptions. The ready-made step turns that on by itself.
  float16,
};

/// Computes in that precision within its scope, on this thread. Put the forward pass and the loss in it, and not the
/// update. With float32 it does nothing.
class Autocast {
 public:
  Autocast(c10::Device device, Precision precision);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  c10::DeviceType device_;
  bool active_;
  bool was_enabled_ = false;
  c10::ScalarType dtype_before_ = c10::kFloat;
  /// Null on the CPU, where a call costs no launch.
  std::unique_ptr<detail::WeightCasts> casts_;
};

/// Lets NVIDIA GPUs compute float32 products and convolutions with a 10-bit mantissa, in the whole process.
void allow_tf32(bool allowed);

/// Lets cuDNN time its algorithms for each new shape and keep the fastest, in the whole process. Its choice, and with
/// it the rounding, may then differ between runs.
void autotune_convolutions(bool on);

}  // namespace kindling

#include <kindling/engine/device/precision.hpp>

#include <ATen/Context.h>

#include <kindling/engine/device/detail/weight_casts.hpp>

// From ATen/autocast_mode.h, which includes all of ATen and would triple the time that this folder takes to compile.
namespace at::autocast {
TORCH_API bool is_autocast_enabled(at::DeviceType device_type);
TORCH_API void set_autocast_enabled(at::DeviceType device_type, bool enabled);
TORCH_API at::ScalarType get_autocast_dtype(at::DeviceType device_type);
TORCH_API void set_autocast_dtype(at::DeviceType device_type, at::ScalarType dtype);
TORCH_API void clear_cache();
}  // namespace at::autocast

namespace kindling {

Autocast::Autocast(c10::Device device, Precision precision)
    : device_(device.type()), active_(precision != Precision::float32) {
  if (!active_) return;
  was_enabled_ = at::autocast::is_autocast_enabled(device_);
  dtype_before_ = at::autocast::get_autocast_dtype(device_);
  at::autocast::clear_cache();  // An outer scope's copies may be of the other dtype.
  at::autocast::set_autocast_enabled(device_, true);
  at::autocast::set_autocast_dtype(device_, precision == Precision::bfloat16 ? at::kBFloat16 : at::kHalf);
  if (!device.is_cpu())
    casts_ = std::make_unique<detail::WeightCasts>(device_, at::autocast::get_autocast_dtype(device_));
}

Autocast::~Autocast() {
  if (!active_) return;
  // The cache holds narrowed copies of the weights. Were they kept, the next forward pass would miss the update, and a
  // recorded one would not contain its casts.
  at::autocast::clear_cache();
  at::autocast::set_autocast_enabled(device_, was_enabled_);
  at::autocast::set_autocast_dtype(device_, dtype_before_);
}

void allow_tf32(bool allowed) {
  at::globalContext().setAllowTF32CuBLAS(allowed);
  at::globalContext().setAllowTF32CuDNN(allowed);
}

void autotune_convolutions(bool on) { at::globalContext().setBenchmarkCuDNN(on); }

}  // namespace kindling

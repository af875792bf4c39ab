#include <kindling/apps/trainer/catalogue/room.hpp>

#include <cmath>
#include <utility>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/device/host.hpp>

namespace kindling::trainer::detail {

void require_room(const char* what, double needed, int64_t room, c10::Device device) {
  if (needed <= static_cast<double>(room)) return;
  const auto megabytes = [](double bytes) { return kindling::detail::with_commas(std::llround(bytes / 1e6)) + " MB"; };
  throw InputError("the model is too large: ", what, " at least ", megabytes(needed), " of memory, but ",
                   device.is_cpu() ? "this process" : device.str(), " can have ", megabytes(static_cast<double>(room)));
}

double weights_between(int64_t inputs, std::vector<int64_t> widths, int64_t outputs) {
  widths.push_back(outputs);
  double weights = 0;
  for (const int64_t width : widths)
    weights += static_cast<double>(std::exchange(inputs, width)) * static_cast<double>(width);
  return weights;
}

void require_room_for_weights(double weights) {
  require_room("its weights need", weights * sizeof(float), kindling::detail::usable_memory(), c10::kCPU);
}

}  // namespace kindling::trainer::detail

#include <kindling/engine/device/generators.hpp>

#include <mutex>

#include <ATen/Context.h>

#include <kindling/engine/device/device.hpp>

namespace kindling {

StateDict save_generators() {
  StateDict state;
  for (const at::Device& device : available_devices()) {
    // Asking an idle GPU for its generator would start it up.
    if (!device.is_cpu() &&
        !at::globalContext().getAcceleratorHooksInterface(device.type()).hasPrimaryContext(device.index())) {
      continue;
    }
    at::Generator generator = at::globalContext().defaultGenerator(device);
    const std::scoped_lock lock(generator.mutex());
    state.set(device.str(), generator.get_state());
  }
  return state;
}

void load_generators(const StateDict& state) {
  for (const at::Device& device : available_devices()) {
    if (!state.contains(device.str())) continue;
    at::Generator generator = at::globalContext().defaultGenerator(device);
    const std::scoped_lock lock(generator.mutex());
    generator.set_state(state.tensor(device.str()));
  }
}

}  // namespace kindling

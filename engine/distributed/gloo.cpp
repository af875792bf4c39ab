#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include <kindling/engine/distributed/backends.hpp>

namespace kindling::detail {

BackendPointer gloo_backend(const StorePointer& store, const Meeting& meeting) {
  using Gloo = c10d::ProcessGroupGloo;
  const Launch& launch = meeting.launch;
  const auto options = Gloo::Options::create(meeting.timeout);
  if (const auto interface = environment_variable("GLOO_SOCKET_IFNAME"); interface && launch.file.empty()) {
    options->devices.push_back(Gloo::createDeviceForInterface(interface->substr(0, interface->find(','))));
  } else {
    const std::string address = own_address(launch);
    options->devices.push_back(address.empty() ? Gloo::createDefaultDevice() : Gloo::createDeviceForHostname(address));
  }
  return c10::make_intrusive<Gloo>(store, launch.rank, launch.size, options);
}

}  // namespace kindling::detail

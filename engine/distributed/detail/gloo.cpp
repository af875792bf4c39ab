#include <iostream>
#include <mutex>

#include <c10/util/ScopeExit.h>
#include <sched.h>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include <kindling/engine/distributed/detail/backends.hpp>
#include <kindling/engine/distributed/detail/launch_variables.hpp>

namespace kindling::detail {
namespace {

// The Gloo of older LibTorch versions greets on std::cout when it connects, and that is where results go.
class QuietStdout {
 public:
  QuietStdout() {
    const std::scoped_lock lock(mutex);
    if (holders++ > 0) return;
    state = std::cout.rdstate();
    std::cout.setstate(std::ios::failbit);
  }
  QuietStdout(const QuietStdout&) = delete;
  QuietStdout& operator=(const QuietStdout&) = delete;
  ~QuietStdout() {
    const std::scoped_lock lock(mutex);
    if (--holders == 0) std::cout.clear(state);
  }

  // Ranks may be threads.
  static inline std::mutex mutex;
  static inline int holders = 0;
  static inline std::ios::iostate state{};
};

}  // namespace

BackendPointer gloo_backend(const StorePointer& store, const Meeting& meeting) {
  using Gloo = c10d::ProcessGroupGloo;
  // Gloo's threads inherit this. Woken with the right to preempt, its event loop would spin for a whole time slice on a
  // lock of the thread that it has displaced, which on busy cores makes each collective take a millisecond longer.
  const sched_param no_priority{};
  const bool is_changed = sched_getscheduler(0) == SCHED_OTHER && sched_setscheduler(0, SCHED_BATCH, &no_priority) == 0;
  const auto change_back = c10::make_scope_exit([&] {
    if (is_changed) sched_setscheduler(0, SCHED_OTHER, &no_priority);
  });
  const Launch& launch = meeting.launch;
  const auto options = Gloo::Options::create(meeting.timeout);
  if (const auto interface = environment_variable("GLOO_SOCKET_IFNAME"); interface && launch.file.empty()) {
    options->devices.push_back(Gloo::createDeviceForInterface(interface->substr(0, interface->find(','))));
  } else {
    const std::string address = own_address(launch);
    options->devices.push_back(address.empty() ? Gloo::createDefaultDevice() : Gloo::createDeviceForHostname(address));
  }
  const QuietStdout quiet;
  return c10::make_intrusive<Gloo>(store, launch.rank, launch.size, options);
}

}  // namespace kindling::detail

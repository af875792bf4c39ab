#pragma once

#include <chrono>
#include <memory>
#include <string>

#include <c10/util/intrusive_ptr.h>

#include <kindling/engine/distributed/detail/launch_variables.hpp>
#include <kindling/engine/distributed/process_group.hpp>

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

// The parts of c10d that a group is made of.
namespace kindling::detail {

struct Meeting {
  Launch launch;
  std::chrono::milliseconds timeout;
};

using StorePointer = c10::intrusive_ptr<c10d::Store>;
using BackendPointer = c10::intrusive_ptr<c10d::Backend>;

/// Returns once all ranks are there, with a store that holds nothing from an earlier attempt.
StorePointer meet(const Meeting& meeting);
/// The address under which the other ranks can reach this one. Empty if there is no telling.
std::string own_address(const Launch& launch);

BackendPointer gloo_backend(const StorePointer& store, const Meeting& meeting);
/// It is longer than the meeting's, because NCCL's watchdog ends the process at once, before a rank can say what
/// failed.
inline std::chrono::milliseconds nccl_timeout(const Meeting& meeting) {
  return meeting.timeout + std::chrono::minutes(1);
}
/// Null if LibTorch or this build has no NCCL.
BackendPointer nccl_backend(const StorePointer& store, const Meeting& meeting, c10::Device device);

/// A group on c10d, even for one rank.
std::shared_ptr<ProcessGroup> connect(const Meeting& meeting);

}  // namespace kindling::detail

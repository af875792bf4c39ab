// For a LibTorch, such as 2.16, that has only its second NCCL backend.
#include <torch/csrc/distributed/c10d/nccl2/ProcessGroupNCCL.hpp>

#include <kindling/engine/distributed/detail/backends.hpp>

namespace kindling::detail {

BackendPointer nccl_backend(const StorePointer& store, const Meeting& meeting, c10::Device device) {
  using Backend = c10d::nccl2::ProcessGroupNCCL;
  const auto options = Backend::Options::create();
  options->timeout = nccl_timeout(meeting);
  BackendPointer backend = c10::make_intrusive<Backend>(store, meeting.launch.rank, meeting.launch.size, options);
  backend->setBoundDeviceId(device);  // This makes the communicator.
  return backend;
}

}  // namespace kindling::detail

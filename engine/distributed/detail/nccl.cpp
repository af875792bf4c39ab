#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include <kindling/engine/distributed/detail/backends.hpp>

namespace kindling::detail {

BackendPointer nccl_backend(const StorePointer& store, const Meeting& meeting, c10::Device /*device*/) {
  const auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = nccl_timeout(meeting);
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, meeting.launch.rank, meeting.launch.size, options);
}

}  // namespace kindling::detail

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <kindling/engine/distributed/detail/backends.hpp>

namespace kindling::detail {

BackendPointer nccl_backend(const StorePointer& /*store*/, const Meeting& /*meeting*/, c10::Device /*device*/) {
  return {};
}

}  // namespace kindling::detail

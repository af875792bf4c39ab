#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <kindling/engine/distributed/backends.hpp>

namespace kindling::detail {

BackendPointer nccl_backend(const StorePointer& /*store*/, const Meeting& /*meeting*/) { return {}; }

}  // namespace kindling::detail

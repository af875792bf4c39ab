#include <kindling/engine/distributed/detail/backends.hpp>

namespace kindling {

std::shared_ptr<ProcessGroup> detail::connect(const Meeting& /*meeting*/) {
  throw InputError("this LibTorch was built without Gloo, which training on several ranks needs");
}

}  // namespace kindling

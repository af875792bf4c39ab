#include <kindling/engine/device/detail/backend.hpp>

namespace kindling::detail {

std::unique_ptr<Backend>& backend() {
  static auto instance = std::make_unique<Backend>();
  return instance;
}

}  // namespace kindling::detail

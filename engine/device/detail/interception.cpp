#include <kindling/engine/device/detail/interception.hpp>

#include <torch/library.h>

namespace kindling::detail {

void prepare_interception() {
  static const torch::Library all = [] {
    torch::Library made(torch::Library::IMPL, "_", interception_key, __FILE__, __LINE__);
    made.fallback(torch::CppFunction::makeFallthrough());
    return made;
  }();
}

}  // namespace kindling::detail

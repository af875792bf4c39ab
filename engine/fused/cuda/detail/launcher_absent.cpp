// Stands in for launcher_cuda.cpp in a build without nvcc.
#include <kindling/engine/fused/cuda/detail/launcher.hpp>

namespace kindling::detail::cuda {

std::unique_ptr<Launcher>& launcher() {
  static std::unique_ptr<Launcher> instance;
  return instance;
}

}  // namespace kindling::detail::cuda

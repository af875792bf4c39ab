#pragma once

#include <string>
#include <vector>

namespace kindling {

/// What this library was built as.
struct BuildInfo {
  /// Such as "0.1.0".
  std::string version;
  std::string libtorch_version;
  /// Those that it has of "cuda", "gloo", "nccl", "fused", "jpeg", "png", "download" and "mlflow".
  std::vector<std::string> features;
};

[[nodiscard]] BuildInfo build_info();

}  // namespace kindling

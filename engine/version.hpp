#pragma once

#include <string>
#include <vector>

namespace kindling {

/// How this library was built.
struct BuildInfo {
  /// Such as "0.1.0".
  std::string version;
  std::string libtorch_version;
  /// The optional features in this build, out of "cuda", "gloo", "nccl", "fused", "fused-cuda", "jpeg", "png",
  /// "parquet", "text", "onnx", "download" and "mlflow".
  std::vector<std::string> features;
};

[[nodiscard]] BuildInfo build_info();

}  // namespace kindling

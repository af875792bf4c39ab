#pragma once

#include <kindling/engine/engine.hpp>

namespace kindling {

/// Marks each fetch, step, metric update and handler as an NVTX range, for Nsight Systems. It needs a CUDA build.
class NvtxRanges : public Borrowable {
 public:
  static constexpr std::string_view name = "nvtx";

  NvtxRanges();
  static void attach(Engine& engine);
};

}  // namespace kindling

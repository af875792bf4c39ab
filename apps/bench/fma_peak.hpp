#pragma once

namespace kindling::bench {

/// The float32 operations per second that this many threads reach together, with nothing but fused multiply-adds in
/// the CPU's widest vectors. Throws in a build without Highway.
[[nodiscard]] double fma_peak(int threads);

}  // namespace kindling::bench

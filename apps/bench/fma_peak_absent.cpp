#include <stdexcept>

#include <kindling/apps/bench/fma_peak.hpp>

namespace kindling::bench {

double fma_peak(int /*threads*/) { throw std::runtime_error("measuring the FMA peak needs a build with Highway"); }

}  // namespace kindling::bench

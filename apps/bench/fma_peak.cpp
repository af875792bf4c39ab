#include <kindling/apps/bench/fma_peak.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <future>
#include <utility>
#include <vector>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kindling/apps/bench/fma_peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kindling::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int steps = 20'000'000;
// Enough to hide the latency on every pipe, and few enough to stay in registers.
constexpr size_t chains = HWY_ARCH_X86 ? 12 : 24;

// The chains are parameters because scalable vectors cannot be put in an array.
template <class... Vectors>
HWY_INLINE float advance_chains(float factor, Vectors... sums) {
  const hn::ScalableTag<float> tag;
  const auto factors = hn::Set(tag, factor);
  for (int step = 0; step < steps; ++step) ((sums = hn::MulAdd(sums, factors, sums)), ...);
  return (hn::ReduceSum(tag, sums) + ...);
}

// Equal starts would let the compiler merge the chains.
template <size_t... Chain>
HWY_INLINE float start_chains(float factor, std::index_sequence<Chain...> /*chains*/) {
  const hn::ScalableTag<float> tag;
  return advance_chains(factor, hn::Set(tag, static_cast<float>(Chain + 1))...);
}

// Returns the number of operations done.
double run_chains() {
  // Volatile at both ends, so that the work is neither folded nor dropped. The sums stay far from denormal.
  volatile float value = -1e-7F;
  value = start_chains(value, std::make_index_sequence<chains>());
  return 2.0 * steps * static_cast<double>(chains * hn::Lanes(hn::ScalableTag<float>()));
}

}  // namespace kindling::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kindling::bench {

HWY_EXPORT(run_chains);

double fma_peak(int threads) {
  using Clock = std::chrono::steady_clock;
  double best = 0;
  for (int run = 0; run < 20; ++run) {
    std::vector<std::future<double>> workers(threads);
    const auto began = Clock::now();
    for (auto& worker : workers)
      worker = std::async(std::launch::async, [] { return HWY_DYNAMIC_DISPATCH(run_chains)(); });
    double operations = 0;
    for (auto& worker : workers) operations += worker.get();
    const double seconds = std::chrono::duration<double>(Clock::now() - began).count();
    best = std::max(best, operations / seconds);
  }
  return best;
}

}  // namespace kindling::bench
#endif

// Times the forward and the backward pass of each large case, with LibTorch's kernels and with Kindling's.
// usage: bench_kernels [PART OF A NAME]
#include <cstdio>

#include <torch/csrc/autograd/autograd.h>

#include <kindling/engine/device/precision.hpp>
#include <kindling/engine/kernels/cpu/detail/own_kernels.hpp>

#include "kernel_cases.hpp"
#include "program.hpp"

namespace kindling::bench {
namespace {

// The best of a few turns, for each pass.
std::array<double, 2> milliseconds_of(const KernelCase& each, Precision precision, bool has_own_kernels) {
  const detail::OwnKernels kernels(has_own_kernels);
  const Tensors inputs = each.make_inputs(precision == Precision::float32 ? at::kFloat : at::kBFloat16, at::kFloat);
  std::array best{1e9, 1e9};
  at::Tensor gradient;
  const auto first = Clock::now();
  for (int turn = 0; turn < 2 || seconds_since(first) < 0.1; ++turn) {
    auto began = Clock::now();
    const at::Tensor output = [&] {
      const Autocast autocast(at::kCPU, precision);
      return each.function(inputs);
    }();
    best[0] = std::min(best[0], 1e3 * seconds_since(began));
    if (!gradient.defined()) gradient = at::randn_like(output);
    began = Clock::now();
    torch::autograd::grad({output}, inputs, {gradient});
    best[1] = std::min(best[1], 1e3 * seconds_since(began));
  }
  return best;
}

void time_cases(const std::string& part) {
  keep_freed_memory();
  flush_denormals();
  std::printf("%-72s %-9s %17s %17s %6s\n", "ms of the forward and the backward pass", "", "LibTorch", "Kindling",
              "gain");
  for (const KernelCase& each : kernel_cases()) {
    if (!each.is_large || each.name.find(part) == std::string::npos) continue;
    for (const Precision precision : {Precision::float32, Precision::bfloat16}) {
      const auto theirs = milliseconds_of(each, precision, false);
      const auto ours = milliseconds_of(each, precision, true);
      std::printf("%-72s %-9s %8.2f %8.2f %8.2f %8.2f %6.2f\n", each.name.c_str(),
                  precision == Precision::float32 ? "float32" : "bfloat16", theirs[0], theirs[1], ours[0], ours[1],
                  (theirs[0] + theirs[1]) / (ours[0] + ours[1]));
    }
  }
}

}  // namespace
}  // namespace kindling::bench

int main(int argc, char** argv) try { kindling::bench::time_cases(argc > 1 ? argv[1] : ""); } catch (...) {
  std::cerr << kindling::describe(std::current_exception()) << '\n';
  return 1;
}

// Runs the fused CUDA steps' kernels on the host. Blocks and threads take their turns in a shuffled order, over shared
// memory that starts as NaN. So a missing barrier or a read of unwritten memory changes the result, and ASan sees a bad
// index.
#include <kindling/engine/fused/cuda/detail/launcher.hpp>

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "sim/sim.hpp"

namespace sim {
namespace {

namespace cuda = kindling::detail::cuda;

std::vector<int> shuffled(int count) {
  static std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  return order;
}

// engine/fused/cuda/detail/phases.hpp describes it.
struct Block {
  int index;
  int threads;
  float* shared;
  const std::vector<int>* turns;

  // Shuffling for each phase would take most of the time, so each begins at another place, and every other goes back.
  template <class Body>
  void phase(const Body& body) const {
    static unsigned phases = 0;
    const unsigned start = ++phases * 2654435761U >> 16;
    const unsigned direction = start % 2 == 0 ? 1 : -1;
    for (int i = 0; i < threads; ++i) body((*turns)[(start + direction * i) & (threads - 1)]);
  }

  template <class Body>
  void loading_phase(const Body& body) const {
    std::vector<std::function<void()>> copies;  // As on a GPU, none may be read before the phase has ended.
    phase([&](int thread) {
      body(thread, [&](auto* to, const auto* from) { copies.emplace_back([=] { *to = *from; }); });
    });
    for (const auto& copy : copies) copy();
  }
};

void run_grid(const cuda::Kernel& kernel, const cuda::Grid& grid) {
  const std::vector<int> turns = shuffled(grid.threads);
  const bool sums_gradients =
      std::holds_alternative<cuda::WithSideBlock<cuda::UpdateWeights, cuda::MeanLoss>>(kernel) ||
      std::holds_alternative<cuda::WithSideBlock<cuda::SumEntries, cuda::MeanLoss>>(kernel);
  for (const int index : shuffled(grid.blocks)) {
    if (kernel_settings().are_broken && sums_gradients && index == 1) continue;
    std::vector<float> shared(grid.shared_floats, NAN);
    std::visit([&](const auto& each) { each(Block{index, grid.threads, shared.data(), &turns}); }, kernel);
  }
}

void sort_entries(const cuda::Sorting& sorting) {
  std::vector<int> order(sorting.entries);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int i) { return sorting.keys[i] & ((int64_t{1} << sorting.bits) - 1); });
  std::ranges::transform(order, sorting.sorted_keys, [&](int i) { return sorting.keys[i]; });
  std::ranges::transform(order, sorting.sorted_places, [&](int i) { return sorting.places[i]; });
}

class Launcher final : public cuda::Launcher {
  int prepare(c10::Device /*device*/) override { return kernel_settings().shared_floats; }

  void launch(c10::Device device, const cuda::Kernel& kernel, const cuda::Grid& grid) override {
    // What CUDA refuses. Only a Tail is allowed more than 48 KB.
    const bool is_tail = std::holds_alternative<cuda::WithSideBlock<cuda::Tail, cuda::Prepare>>(kernel);
    TORCH_CHECK(grid.shared_floats <= (is_tail ? kernel_settings().shared_floats : 48 * 256));
    TORCH_CHECK(grid.blocks > 0 && grid.threads <= cuda::max_threads && std::has_single_bit<unsigned>(grid.threads));
    run(device, [kernel, grid] { run_grid(kernel, grid); });
  }

  void sort(c10::Device device, const cuda::Sorting& sorting) override {
    run(device, [sorting] { sort_entries(sorting); });
  }

  static void run(c10::Device device, const std::function<void()>& kernel) {
    note_kernel(device);
    record_kernel(kernel);
    kernel();
  }
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const bool has_launcher = (cuda::launcher() = std::make_unique<Launcher>(), true);

}  // namespace

KernelSettings& kernel_settings() {
  static KernelSettings settings;
  return settings;
}

}  // namespace sim

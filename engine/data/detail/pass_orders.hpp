#pragma once

#include <cstdint>
#include <future>
#include <vector>

#include <ATen/core/Tensor.h>

namespace kindling::detail {

/// The order of a loader's rows in each pass. An accelerator can finish a pass sooner than one core can shuffle it, so
/// for data on one, threads draw the orders of the next few passes meanwhile.
class PassOrders {
 public:
  /// Decides the orders of all passes.
  struct Rule {
    int64_t rows = 0;
    bool shuffles = false;
    uint64_t seed = 0;
    /// If defined, rows are drawn by these.
    at::Tensor cumulative_weights{};
    /// If it is above 0, large data is shuffled in blocks, whose rows have about this size.
    int64_t row_bytes = 0;

    /// Seeds the pass's order and its transform.
    [[nodiscard]] uint64_t key(int64_t pass) const;
  };

  /// That pass's row numbers, on `device`.
  [[nodiscard]] at::Tensor order(const Rule& rule, int64_t pass, at::Device device);

 private:
  /// What the last call had.
  Rule rule_;
  int64_t pass_ = 0;
  /// In pinned memory, for the passes after `pass_`.
  std::vector<std::future<at::Tensor>> coming_;
};

}  // namespace kindling::detail

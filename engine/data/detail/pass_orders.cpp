#include <kindling/engine/data/detail/pass_orders.hpp>

#include <algorithm>
#include <cstring>

#include <ATen/ops/arange.h>

#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/random.hpp>
#include <kindling/engine/device/device.hpp>

namespace kindling::detail {
namespace {

// Starting a thread takes about as long as shuffling this many.
constexpr int64_t min_rows_drawn_ahead = 10'000;
constexpr int64_t max_passes_ahead = 6;
// For all the orders that are drawn ahead, of 8 bytes each.
constexpr int64_t max_rows_ahead = 1 << 25;
// A disk reads a block about as fast as it can, a window fits in any page cache, and its thousand blocks mix even
// sorted data. They must not depend on the machine, since they decide the order.
constexpr int64_t block_bytes = 256 << 10;
constexpr int64_t window_bytes = 256 << 20;

at::Tensor draw_order(const PassOrders::Rule& rule, int64_t pass) {
  if (rule.cumulative_weights.defined()) return weighted_draws(rule.cumulative_weights, rule.rows, rule.key(pass));
  if (rule.row_bytes == 0) return permutation(rule.rows, rule.key(pass));
  const int64_t block_rows = std::max<int64_t>(1, block_bytes / rule.row_bytes);
  const int64_t window_blocks = std::max(window_bytes / block_bytes, window_bytes / (block_rows * rule.row_bytes));
  return permutation_of_blocks(rule.rows, block_rows, window_blocks, rule.key(pass));
}

}  // namespace

uint64_t PassOrders::Rule::key(int64_t pass) const { return mix(mix(seed, 0), pass); }

at::Tensor PassOrders::order(const Rule& rule, int64_t pass, at::Device device) {
  if (!rule.shuffles && !rule.cumulative_weights.defined()) {
    if (!device.is_cpu()) return at::arange(rule.rows, at::device(device).dtype(at::kLong));
    at::Tensor rows = allocate_row_numbers(rule.rows);
    return at::arange_out(rows, rule.rows);
  }
  if (device.is_cpu() || rule.rows < min_rows_drawn_ahead) return upload(draw_order(rule, pass), device);

  // Data that is refilled for each pass gains nothing from orders for the old data.
  const bool is_same_rule = rule.rows == rule_.rows && rule.row_bytes == rule_.row_bytes &&
                            rule.cumulative_weights.is_same(rule_.cumulative_weights);
  const bool looks_ahead = is_same_rule || rule_.rows == 0;
  if (!is_same_rule || pass != pass_ + 1) coming_.clear();
  rule_ = rule;
  pass_ = pass;
  std::future<at::Tensor> drawn;
  if (!coming_.empty()) {
    drawn = std::move(coming_.front());
    coming_.erase(coming_.begin());
  }
  while (looks_ahead && std::ssize(coming_) < std::min(max_passes_ahead, max_rows_ahead / rule.rows)) {
    // The memory is pinned on this thread. Another one may not touch the device while a graph is being captured.
    const auto draw = [rule, pinned = pinned_empty({rule.rows}, at::kLong), later = pass + 1 + std::ssize(coming_)] {
      std::memcpy(pinned.data_ptr(), draw_order(rule, later).const_data_ptr(), pinned.nbytes());
      return pinned;
    };
    coming_.push_back(std::async(std::launch::async, draw));
  }
  return upload(drawn.valid() ? drawn.get() : draw_order(rule, pass), device);
}

}  // namespace kindling::detail

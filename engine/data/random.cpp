#include <kindling/engine/data/random.hpp>

#include <algorithm>
#include <numeric>
#include <span>

#include <ATen/ops/arange.h>

#include <kindling/engine/data/detail/mapped.hpp>

namespace kindling {
namespace {

// detail::mix on int64 tensors, whose arithmetic wraps as unsigned arithmetic does.
at::Tensor mix_tensors(const at::Tensor& seed, const at::Tensor& counter) {
  const auto as_signed = [](uint64_t bits) { return static_cast<int64_t>(bits); };
  const auto fold = [](const at::Tensor& bits, int shift) {
    return bits.bitwise_xor(bits.bitwise_right_shift(shift).bitwise_and_((int64_t{1} << (64 - shift)) - 1));
  };
  const at::Tensor bits = seed.add(counter.add(1).mul_(as_signed(0x9e3779b97f4a7c15)));
  return fold(fold(fold(bits, 30).mul_(as_signed(0xbf58476d1ce4e5b9)), 27).mul_(as_signed(0x94d049bb133111eb)), 31);
}

void shuffle_rows(std::span<int64_t> rows, uint64_t key) {
  for (int64_t i = std::ssize(rows) - 1; i > 0; --i)
    std::swap(rows[i], rows[static_cast<size_t>(detail::unit(detail::mix(key, i)) * static_cast<double>(i + 1))]);
}

}  // namespace

at::Tensor Randomness::uniform(int64_t count) const {
  const at::Tensor key = key_tensor_.defined() ? key_tensor_ : indices_.new_full({1}, static_cast<int64_t>(key_));
  const at::Tensor per_sample = mix_tensors(key, indices_);
  const at::Tensor draws = at::arange(drawn_, drawn_ + count, indices_.options());
  drawn_ += count;
  return mix_tensors(per_sample.unsqueeze(1), draws).bitwise_and_((1 << 24) - 1).to(at::kFloat).mul_(0x1p-24);
}

at::Tensor detail::permutation(int64_t count, uint64_t key) {
  at::Tensor result = allocate_row_numbers(count);
  const std::span order(result.data_ptr<int64_t>(), count);
  std::iota(order.begin(), order.end(), 0);
  shuffle_rows(order, key);
  return result;
}

at::Tensor detail::permutation_of_blocks(int64_t count, int64_t block_rows, int64_t window_blocks, uint64_t key) {
  const int64_t blocks = (count + block_rows - 1) / block_rows;
  if (blocks <= window_blocks) return permutation(count, key);
  const at::Tensor drawn = permutation(blocks, key);
  at::Tensor result = allocate_row_numbers(count);
  auto* next = result.data_ptr<int64_t>();
  // The windows are of equal size, since a last one of a few blocks would be poorly mixed.
  const int64_t windows = (blocks + window_blocks - 1) / window_blocks;
  for (int64_t window = 0, place = 0; window < windows; ++window) {
    int64_t* const begin = next;
    for (; place < blocks * (window + 1) / windows; ++place) {
      const int64_t first = drawn.const_data_ptr<int64_t>()[place] * block_rows;
      for (int64_t row = first; row < std::min(count, first + block_rows); ++row) *next++ = row;
    }
    shuffle_rows({begin, next}, mix(~key, window));
  }
  return result;
}

at::Tensor detail::weighted_draws(const at::Tensor& cumulative_weights, int64_t count, uint64_t key) {
  const std::span sums(cumulative_weights.const_data_ptr<double>(), cumulative_weights.numel());
  at::Tensor result = allocate_row_numbers(count);
  auto* rows = result.data_ptr<int64_t>();
  for (int64_t i = 0; i < count; ++i) {
    rows[i] = std::ranges::upper_bound(sums, unit(mix(key, i)) * sums.back()) - sums.begin();
  }
  return result;
}

}  // namespace kindling

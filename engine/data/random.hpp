#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

namespace kindling {

namespace detail {
struct Pass;
}

/// Random numbers for a batch transform. Each depends on the seed, the pass and the sample alone: not on the batching,
/// the device or a global generator. So a resumed run augments exactly as an unbroken one does.
class Randomness {
 public:
  Randomness(uint64_t key, at::Tensor indices) : key_(key), indices_(std::move(indices)) {}

  /// `[samples, count]` float32 numbers in [0, 1), on the batch's device. Each call gives new ones.
  [[nodiscard]] at::Tensor uniform(int64_t count = 1) const;
  /// The samples' row numbers.
  [[nodiscard]] const at::Tensor& indices() const noexcept { return indices_; }

 private:
  friend struct detail::Pass;

  uint64_t key_;
  /// If defined, it takes the place of `key_`.
  at::Tensor key_tensor_;
  at::Tensor indices_;
  mutable int64_t drawn_ = 0;
};

namespace detail {

/// SplitMix64's output for that seed and counter. Unlike the standard library's distributions, it is the same
/// everywhere.
constexpr uint64_t mix(uint64_t seed, uint64_t counter) noexcept {
  uint64_t bits = seed + (counter + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// A number in [0, 1).
constexpr double unit(uint64_t bits) noexcept { return static_cast<double>(bits >> 11) * 0x1p-53; }

/// The numbers below `count`, shuffled, on the CPU.
at::Tensor permutation(int64_t count, uint64_t key);

/// The same in two stages: blocks of neighbouring numbers are dealt at random into windows of at most that many blocks,
/// and each window is shuffled. With one window, it is `permutation`.
at::Tensor permutation_of_blocks(int64_t count, int64_t block_rows, int64_t window_blocks, uint64_t key);

/// `count` rows drawn with replacement, given the running sum of their float64 weights, on the CPU.
at::Tensor weighted_draws(const at::Tensor& cumulative_weights, int64_t count, uint64_t key);

}  // namespace detail
}  // namespace kindling

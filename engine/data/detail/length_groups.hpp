#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <kindling/engine/data/pass.hpp>

namespace kindling::detail {

/// Puts padded rows of like length into the same batches, and chooses the sizes that batches are cut to.
class LengthGroups {
 public:
  /// A row's length reaches to the last element of its `mask` that is not 0. With a `max_sizes` of 0, every length is a
  /// size. `then` follows the cut, and may be null.
  LengthGroups(const Column& mask, int64_t max_sizes, const Transform& then);

  /// For each size, from the smallest: what cuts a batch to it.
  [[nodiscard]] const std::vector<Transform>& transforms() const noexcept { return transforms_; }
  /// Sorts row numbers on the CPU by their lengths, and with a `key` then shuffles the batches. That does not depend on
  /// the sizes. Returns each batch's place among `transforms`.
  [[nodiscard]] std::vector<size_t> arrange(const at::Tensor& order, int64_t batch_size,
                                            std::optional<uint64_t> key) const;

 private:
  std::vector<int64_t> lengths_;
  std::vector<int64_t> sizes_;
  std::vector<Transform> transforms_;
};

}  // namespace kindling::detail

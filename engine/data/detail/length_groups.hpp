#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <kindling/engine/data/pass.hpp>

namespace kindling::detail {

/// Sorts padded rows into a few groups by their length. Few, because each size of batch needs a recording of its own.
class LengthGroups {
 public:
  static constexpr size_t max_groups = 8;

  /// A row's length reaches to the last element of its `mask` that is not 0. `then` follows the cut, and may be null.
  LengthGroups(const Column& mask, const Transform& then);

  /// For each group, from the shortest: what cuts a batch to its size.
  [[nodiscard]] const std::vector<Transform>& transforms() const noexcept { return transforms_; }
  /// Rearranges row numbers on the CPU so that the rows of a batch are of one group, or of neighbouring ones. With a
  /// `key`, the batches are shuffled. Returns each batch's longest group.
  std::vector<size_t> arrange(const at::Tensor& order, int64_t batch_size, std::optional<uint64_t> key) const;

 private:
  std::vector<uint8_t> group_of_row_;
  std::vector<Transform> transforms_;
};

}  // namespace kindling::detail

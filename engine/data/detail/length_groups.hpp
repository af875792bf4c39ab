#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include <kindling/engine/data/pass.hpp>

namespace kindling::detail {

/// Puts padded rows of like length into the same batches, and chooses the sizes that batches are cut to.
class LengthGroups {
 public:
  /// A row's length reaches to the last element of its `mask` that is not 0. One ragged column may have its own. With a
  /// `max_sizes` of 0, every length is a size. `then` follows the cut, and may be null.
  LengthGroups(const Dataset& data, const std::string& mask, int64_t max_sizes, Transform then);

  /// What cuts a batch of that group to its size. It is the same function each time.
  [[nodiscard]] const Transform& transform(size_t group);
  /// Sorts row numbers on the CPU by their lengths, and with a `key` then shuffles the batches. That does not depend on
  /// the sizes. Returns each batch's group.
  [[nodiscard]] std::vector<size_t> arrange(const at::Tensor& order, int64_t batch_size,
                                            std::optional<uint64_t> key) const;

 private:
  struct Sequence {
    /// The place among `sizes` that those rows need.
    [[nodiscard]] size_t size_for(std::span<const int64_t> rows) const;

    std::string name;
    int64_t width = 0;
    std::vector<int64_t> lengths{};
    std::vector<int64_t> sizes{0};
  };

  Sequence masked_;
  /// It has no name if there is none.
  Sequence own_;
  Transform then_;
  std::map<size_t, Transform> transforms_;
};

}  // namespace kindling::detail

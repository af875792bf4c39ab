#pragma once

#include <cstdint>
#include <vector>

#include <kindling/engine/base/model.hpp>

namespace kindling {

struct TabularOptions {
  /// One entry for each input. A numeric input's entry is empty. A categorical input holds an id, and its entry lists
  /// the number of training rows with each id. Id 0 is for categories not seen in training.
  std::vector<std::vector<int64_t>> category_rows;
  int64_t outputs = 1;
  /// The widths of each member's hidden layers.
  std::vector<int64_t> hidden{96, 64, 48};
  int64_t members = 8;
  double dropout = 0.1;
  /// In version 1, the members share their embeddings, are all alike, and use ReLU. Weights fit only their own version.
  int64_t version = 2;
};

/// An ensemble of small networks for the columns of a table. Each learns embeddings of the numbers and of the
/// categories, and the prediction is their mean. `supervised_step` trains each one on its own loss.
[[nodiscard]] Model tabular(const TabularOptions& options);

}  // namespace kindling

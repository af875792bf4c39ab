#pragma once

#include <cstdint>

#include <kindling/engine/base/model.hpp>

namespace kindling {

struct RecommenderOptions {
  int64_t users;
  int64_t items;
  int64_t factors = 32;
  /// The mean rating. It is not trained.
  double mean = 0;
  /// The standard deviation of the factors' initial values. The biases start at 0.
  double deviation = 0.01;
};

/// Matrix factorization. From "input" `[N, 2]`, a user's and an item's number, it predicts `[N, 1]`: the mean, plus the
/// two biases, plus the dot product of their factors. Its gradients are sparse.
///
/// Its tensors are "user_factors.weight", "item_factors.weight", "user_bias.weight", "item_bias.weight" and "mean".
[[nodiscard]] Model recommender(const RecommenderOptions& options);

}  // namespace kindling

#pragma once

#include <cstdint>

namespace torch::nn {
class Embedding;
}

namespace kindling {

/// A `torch::nn::Embedding` with sparse gradients. Kindling's optimizers update only the rows that a batch used, so a
/// step's cost does not depend on `rows`. The initial weights are normal, with the standard deviation `deviation`.
[[nodiscard]] torch::nn::Embedding sparse_embedding(int64_t rows, int64_t width, double deviation = 1);

}  // namespace kindling

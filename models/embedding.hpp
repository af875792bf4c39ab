#pragma once

#include <cstdint>

namespace torch::nn {
class Embedding;
}

namespace kindling {

/// A `torch::nn::Embedding` with sparse gradients, of which our optimizers update only the rows that a batch touched. A
/// step's cost then does not depend on `rows`. The weights start as normal numbers of that deviation.
[[nodiscard]] torch::nn::Embedding sparse_embedding(int64_t rows, int64_t width, double deviation = 1);

}  // namespace kindling

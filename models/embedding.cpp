#include <kindling/models/embedding.hpp>

#include <torch/nn/modules/embedding.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/device/host.hpp>

namespace kindling {

torch::nn::Embedding sparse_embedding(int64_t rows, int64_t width, double deviation) {
  detail::require_at_least("an embedding's rows", rows, 1);
  detail::require_at_least("an embedding's width", width, 1);
  detail::require_not_negative("deviation", deviation);
  const at::Tensor weight = at::empty({rows, width});
  detail::prefer_huge_pages(weight.data_ptr(), weight.nbytes());
  deviation > 0 ? weight.normal_(0, deviation) : weight.zero_();
  return torch::nn::Embedding(torch::nn::EmbeddingOptions(rows, width).sparse(true)._weight(weight));
}

}  // namespace kindling

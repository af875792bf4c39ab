#include <kindling/metrics/detail/sorting.hpp>

#include <algorithm>
#include <bit>
#include <limits>
#include <span>
#include <vector>

#include <ATen/Parallel.h>
#include <ATen/ops/tensor.h>
#include <c10/util/flat_hash_map.h>

namespace kindling::detail {
namespace {

// Few values enter the top once it is full, so this takes little more than one comparison for each.
void find_top(std::span<const float> scores, std::span<int64_t> top) {
  size_t filled = 0;
  float lowest = 0;
  for (size_t place = 0; place < scores.size(); ++place) {
    if (filled == top.size() && !(scores[place] > lowest)) continue;
    filled = std::min(filled + 1, top.size());
    size_t rank = filled - 1;
    for (; rank > 0 && scores[place] > scores[top[rank - 1]]; --rank) top[rank] = top[rank - 1];
    top[rank] = static_cast<int64_t>(place);
    lowest = scores[top[filled - 1]];
  }
}

}  // namespace

// LibTorch sorts integers several times as fast as floats. These have the order of the numbers whose bits they are.
at::Tensor ascending_order(const at::Tensor& values) {
  const at::Tensor keys = values.add(0.0).contiguous().view(at::kLong);  // The sum drops the sign of a zero.
  for (int64_t& key : std::span(keys.data_ptr<int64_t>(), keys.numel()))
    key ^= (key >> 63) & std::numeric_limits<int64_t>::max();
  return keys.argsort(/*stable=*/true, 0);
}

// Labels are mostly few, so looking each up takes less time than sorting them all.
at::Tensor numbered(const at::Tensor& values) {
  const at::Tensor dense = values.contiguous();
  const std::span labels(dense.const_data_ptr<double>(), dense.numel());
  const at::Tensor result = dense.new_empty(dense.sizes(), at::kLong);
  const std::span numbers(result.data_ptr<int64_t>(), labels.size());
  ska::flat_hash_map<int64_t, int64_t> by_bits;
  std::vector<double> different;
  std::ranges::transform(labels, numbers.begin(), [&](double label) {
    const auto [found, is_new] = by_bits.emplace(std::bit_cast<int64_t>(label + 0.0), std::ssize(different));
    if (is_new) different.push_back(label);
    return found->second;
  });
  return ascending_order(at::tensor(different, at::kDouble)).argsort().index_select(0, result);
}

at::Tensor top_places(const at::Tensor& scores, int64_t k) {
  constexpr int64_t most_by_insertion = 128;
  const int64_t items = scores.size(1);
  k = std::min(k, items);
  if (!scores.is_cpu() || scores.scalar_type() != at::kFloat || k == 0 || k > most_by_insertion)
    return scores.argsort(/*stable=*/true, 1, /*descending=*/true).slice(1, 0, k);
  const at::Tensor dense = scores.contiguous();
  const at::Tensor top = scores.new_empty({scores.size(0), k}, at::kLong);
  at::parallel_for(0, scores.size(0), 1 + (1 << 14) / items, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      find_top(std::span(dense.const_data_ptr<float>() + row * items, items),
               std::span(top.data_ptr<int64_t>() + row * k, k));
  });
  return top;
}

}  // namespace kindling::detail

#include <kindling/metrics/detail/sorting.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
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

// These have the order of the numbers whose bits they are.
uint64_t sorting_key(double value) {
  const auto bits = std::bit_cast<uint64_t>(value + 0.0);  // The sum drops the sign of a zero.
  return bits >> 63 != 0 ? ~bits : bits | uint64_t{1} << 63;
}

// A stable radix sort by the bits from `first` on.
void sort_by_bits(std::span<uint64_t> items, int first, int bits) {
  constexpr int digit_bits = 11;
  std::vector<uint64_t> spare(items.size());
  std::span<uint64_t> from = items;
  std::span<uint64_t> to = spare;
  for (int shift = first; shift < first + bits; shift += digit_bits, std::swap(from, to)) {
    std::array<size_t, size_t{1} << digit_bits> starts{};
    const auto start_for = [&](uint64_t item) -> size_t& { return starts[(item >> shift) % starts.size()]; };
    for (const uint64_t item : from) ++start_for(item);
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
    for (const uint64_t item : from) to[start_for(item)++] = item;
  }
  if (from.data() != items.data()) std::ranges::copy(from, items.begin());
}

}  // namespace

// Each item has the leading bits in which the values differ, and then its place. Sorting by those bits leaves only
// short runs to compare. LibTorch's sort takes several times as long.
at::Tensor ascending_order(const at::Tensor& values) {
  const at::Tensor dense = values.contiguous();
  const std::span numbers(dense.const_data_ptr<double>(), dense.numel());
  const at::Tensor order = dense.new_empty(dense.sizes(), at::kLong);
  if (numbers.empty()) return order;
  const std::span items(static_cast<uint64_t*>(order.data_ptr()), numbers.size());
  std::ranges::transform(numbers, items.begin(), sorting_key);
  const auto [lowest, highest] = std::ranges::minmax(items);
  const auto place_bits = static_cast<int>(std::bit_width(items.size()));
  const int key_bits = std::min(33, 64 - place_bits);
  const int dropped_bits = std::max(0, static_cast<int>(std::bit_width(highest - lowest)) - key_bits);
  for (size_t place = 0; place < items.size(); ++place)
    items[place] = (items[place] - lowest) >> dropped_bits << place_bits | place;
  sort_by_bits(items, place_bits, key_bits);

  const auto number_at = [&](uint64_t place) { return numbers[place]; };
  for (auto first = items.begin(), end = first; first != items.end(); first = end) {
    for (const uint64_t key = *first >> place_bits; end != items.end() && *end >> place_bits == key; ++end)
      *end ^= key << place_bits;
    if (!std::ranges::is_sorted(first, end, {}, number_at)) std::ranges::stable_sort(first, end, {}, number_at);
  }
  return order;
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

#include <kindling/engine/data/detail/length_groups.hpp>

#include <algorithm>
#include <map>
#include <span>

#include <ATen/ops/arange.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/augment.hpp>
#include <kindling/engine/data/detail/mapped.hpp>

namespace kindling::detail {
namespace {

// Matrix products are fastest on multiples of it.
constexpr int64_t size_multiple = 8;

std::vector<int64_t> rounded_lengths(const Column& mask) {
  const int64_t width = mask.values.size(1);
  std::vector<int64_t> lengths;
  for_each_piece(mask, [&](const at::Tensor& rows, int64_t /*first*/) {
    const at::Tensor positions = at::arange(1, width + 1, rows.options().dtype(at::kInt));
    const at::Tensor last = rows.ne(0).mul(positions).amax(1).clamp_min(1).cpu();
    for (const int32_t length : std::span(last.const_data_ptr<int32_t>(), last.numel()))
      lengths.push_back(std::min(width, (length + size_multiple - 1) / size_multiple * size_multiple));
  });
  return lengths;
}

// Gives up one size after another: each time the one whose rows gain the least padding from taking the next.
std::vector<int64_t> choose_sizes(const std::vector<int64_t>& lengths) {
  std::map<int64_t, int64_t> rows_by_size;
  for (const int64_t length : lengths) ++rows_by_size[length];
  while (rows_by_size.size() > LengthGroups::max_groups) {
    const auto added_padding = [](auto size) { return size->second * (std::next(size)->first - size->first); };
    auto cheapest = rows_by_size.begin();
    for (auto size = cheapest; std::next(size) != rows_by_size.end(); ++size) {
      if (added_padding(size) < added_padding(cheapest)) cheapest = size;
    }
    std::next(cheapest)->second += cheapest->second;
    rows_by_size.erase(cheapest);
  }
  std::vector<int64_t> sizes;
  sizes.reserve(rows_by_size.size());
  for (const auto& each : rows_by_size) sizes.push_back(each.first);
  return sizes;
}

Transform cut_to(int64_t size, int64_t width) {
  return augment::replayable([size, width](Batch& batch, const Randomness& /*random*/) {
    for (const Field& field : batch) {
      if (field.tensor.dim() > 1 && field.tensor.size(1) == width)
        batch.set({field.name, field.tensor.narrow(1, 0, size).contiguous()});
    }
  });
}

}  // namespace

LengthGroups::LengthGroups(const Column& mask, const Transform& then) {
  if (mask.values.dim() != 2 || mask.values.size(1) == 0)
    throw InputError("the mask \"", mask.name, "\" must be [rows, length], but has shape ", mask.values.sizes());
  const std::vector<int64_t> lengths = rounded_lengths(mask);
  const std::vector<int64_t> sizes = choose_sizes(lengths);
  for (const int64_t length : lengths) group_of_row_.push_back(std::ranges::lower_bound(sizes, length) - sizes.begin());
  for (const int64_t size : sizes) transforms_.push_back(augment::compose({cut_to(size, mask.values.size(1)), then}));
}

std::vector<size_t> LengthGroups::arrange(const at::Tensor& order, int64_t batch_size,
                                          std::optional<uint64_t> key) const {
  const std::span rows(order.data_ptr<int64_t>(), order.numel());
  const auto group_of = [this](int64_t row) { return group_of_row_[row]; };
  // Of shuffled rows, the short last batch stays as it was drawn. Or else `drop_last` would never train on the longest.
  const int64_t whole_batches = order.numel() / batch_size;
  std::ranges::stable_sort(key ? rows.first(whole_batches * batch_size) : rows, {}, group_of);
  if (key) {
    const at::Tensor batches = order.narrow(0, 0, whole_batches * batch_size).view({whole_batches, batch_size});
    batches.copy_(batches.index_select(0, permutation(whole_batches, *key)));
  }
  std::vector<size_t> groups;
  for (int64_t first = 0; first < order.numel(); first += batch_size) {
    const auto batch = rows.subspan(first, std::min(batch_size, order.numel() - first));
    groups.push_back(group_of(*std::ranges::max_element(batch, {}, group_of)));
  }
  return groups;
}

}  // namespace kindling::detail

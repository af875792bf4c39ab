#include <kindling/engine/data/detail/length_groups.hpp>

#include <algorithm>
#include <map>
#include <span>

#include <ATen/ops/arange.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/pass.hpp>

namespace kindling::detail {
namespace {

// A GPU's products are fastest on multiples of it. No size is smaller, as some graphs refuse very short rows.
constexpr int64_t size_multiple = 8;

std::vector<int64_t> lengths_in(const Column& mask) {
  if (mask.values.dim() != 2 || mask.values.size(1) == 0)
    throw InputError("the mask \"", mask.name, "\" must be [rows, length], but has shape ", mask.values.sizes());
  std::vector<int64_t> lengths;
  for_each_piece(mask, [&](const at::Tensor& rows, int64_t /*first*/) {
    const at::Tensor positions = at::arange(1, rows.size(1) + 1, rows.options().dtype(at::kInt));
    const at::Tensor last = rows.ne(0).mul(positions).amax(1).cpu();
    lengths.insert(lengths.end(), last.const_data_ptr<int32_t>(), last.const_data_ptr<int32_t>() + last.numel());
  });
  return lengths;
}

// Gives up one size after another: each time the one whose rows gain the least padding from taking the next.
std::vector<int64_t> choose_sizes(const std::vector<int64_t>& lengths, int64_t width, int64_t max_sizes) {
  const int64_t multiple = max_sizes > 0 ? size_multiple : 1;
  std::map<int64_t, int64_t> rows_by_size;
  for (const int64_t length : lengths)
    ++rows_by_size[std::min(width, (std::max(length, size_multiple) + multiple - 1) / multiple * multiple)];
  while (max_sizes > 0 && std::ssize(rows_by_size) > max_sizes) {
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

LengthGroups::LengthGroups(const Column& mask, int64_t max_sizes, const Transform& then)
    : lengths_(lengths_in(mask)), sizes_(choose_sizes(lengths_, mask.values.size(1), max_sizes)) {
  for (const int64_t size : sizes_) transforms_.push_back(augment::compose({cut_to(size, mask.values.size(1)), then}));
}

std::vector<size_t> LengthGroups::arrange(const at::Tensor& order, int64_t batch_size,
                                          std::optional<uint64_t> key) const {
  const std::span rows(order.data_ptr<int64_t>(), order.numel());
  const auto length_of = [this](int64_t row) { return lengths_[row]; };
  // Of shuffled rows, the short last batch stays as it was drawn. Or else `drop_last` would never train on the longest.
  const int64_t whole_batches = order.numel() / batch_size;
  std::ranges::stable_sort(key ? rows.first(whole_batches * batch_size) : rows, {}, length_of);
  if (key) {
    const at::Tensor batches = order.narrow(0, 0, whole_batches * batch_size).view({whole_batches, batch_size});
    batches.copy_(batches.index_select(0, permutation(whole_batches, *key)));
  }
  std::vector<size_t> groups;
  for (int64_t first = 0; first < order.numel(); first += batch_size) {
    const auto batch = rows.subspan(first, std::min(batch_size, order.numel() - first));
    const int64_t longest = length_of(std::ranges::max(batch, {}, length_of));
    groups.push_back(std::ranges::lower_bound(sizes_, longest) - sizes_.begin());
  }
  return groups;
}

}  // namespace kindling::detail

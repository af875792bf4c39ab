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
  if (const auto shape = mask.shape(); shape.size() != 2 || shape[1] == 0)
    throw InputError("the mask \"", mask.name, "\" must be [rows, length], but has shape ", at::IntArrayRef(shape));
  std::vector<int64_t> lengths;
  const auto append = [&](const at::Tensor& some) {
    const at::Tensor own = some.to(at::kCPU, at::kInt).contiguous();
    lengths.insert(lengths.end(), own.const_data_ptr<int32_t>(), own.const_data_ptr<int32_t>() + own.numel());
  };
  if (mask.ragged) {
    append(mask.ragged->lengths);
    return lengths;
  }
  for_each_piece(mask, [&](const at::Tensor& rows, int64_t /*first*/) {
    append(rows.ne(0).mul(at::arange(1, rows.size(1) + 1, rows.options().dtype(at::kInt))).amax(1));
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

}  // namespace

LengthGroups::LengthGroups(const Dataset& data, const std::string& mask, int64_t max_sizes, Transform then)
    : then_(std::move(then)) {
  const auto sequence_of = [](const Column& column, int64_t most) {
    Sequence sequence{column.name, column.shape().back(), lengths_in(column)};
    sequence.sizes = choose_sizes(sequence.lengths, sequence.width, most);
    return sequence;
  };
  const auto own =
      std::ranges::find_if(data, [](const Column& each) { return each.ragged && each.ragged->has_own_length; });
  if (own != data.end()) own_ = sequence_of(*own, std::min<int64_t>(max_sizes, 2));
  masked_ = sequence_of(data[mask], max_sizes / std::ssize(own_.sizes));
}

size_t LengthGroups::Sequence::size_for(std::span<const int64_t> rows) const {
  if (lengths.empty()) return 0;
  const int64_t longest = lengths[std::ranges::max(rows, {}, [this](int64_t row) { return lengths[row]; })];
  return std::ranges::lower_bound(sizes, longest) - sizes.begin();
}

const Transform& LengthGroups::transform(size_t group) {
  Transform& made = transforms_[group];
  if (made) return made;
  const auto cut = [width = masked_.width, size = masked_.sizes[group / own_.sizes.size()], own = own_.name,
                    own_size = own_.sizes[group % own_.sizes.size()]](Batch& batch, const Randomness& /*random*/) {
    for (const Field& field : batch) {
      if (field.name == own || (field.tensor.dim() > 1 && field.tensor.size(1) == width))
        batch.set({field.name, field.tensor.narrow(1, 0, field.name == own ? own_size : size).contiguous()});
    }
  };
  return made = augment::compose({augment::replayable(cut), then_});
}

std::vector<size_t> LengthGroups::arrange(const at::Tensor& order, int64_t batch_size,
                                          std::optional<uint64_t> key) const {
  const std::span rows(order.data_ptr<int64_t>(), order.numel());
  const auto length_of = [this](int64_t row) { return masked_.lengths[row]; };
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
    groups.push_back(masked_.size_for(batch) * own_.sizes.size() + own_.size_for(batch));
  }
  return groups;
}

}  // namespace kindling::detail

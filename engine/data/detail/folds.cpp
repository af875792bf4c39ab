#include <kindling/engine/data/detail/folds.hpp>

#include <algorithm>
#include <map>
#include <numeric>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/random.hpp>

namespace kindling::detail {
namespace {

using Blocks = std::vector<int32_t>;

void require_enough(size_t found, int64_t needed, int64_t folds, const char* what) {
  if (std::cmp_less(found, needed))
    throw InputError(std::to_string(folds), " folds need at least ", needed, ' ', what,
                     " besides the test's, but there are ", found);
}

// The rows are shuffled, sorted by label if they have one, and dealt out in turn.
Blocks dealt_folds(const SplitKeys& split, int64_t count, uint64_t seed) {
  require_enough(split.rows, count, count, "rows");
  std::vector<size_t> order(split.rows);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](size_t row) { return std::pair(split.keys.empty() ? 0 : split.keys[row], mix(seed, row)); });
  Blocks folds(split.rows);
  for (size_t place = 0; place < order.size(); ++place) folds[order[place]] = static_cast<int32_t>(place % count) + 1;
  return folds;
}

// From the largest group down, each goes to the fold that has the fewest rows.
Blocks group_folds(const SplitKeys& split, int64_t count, uint64_t seed) {
  std::vector<int64_t> sizes(std::ranges::max(split.keys) + 1);
  for (const int32_t key : split.keys) ++sizes[key];
  std::vector<size_t> groups(sizes.size());
  std::iota(groups.begin(), groups.end(), 0);
  std::erase_if(groups, [&](size_t group) { return sizes[group] == 0; });
  require_enough(groups.size(), count, count, "groups");
  std::ranges::sort(groups, {}, [&](size_t group) { return std::pair(-sizes[group], mix(seed, group)); });
  std::vector<int64_t> filled(count);
  Blocks fold_of_group(sizes.size());
  for (const size_t group : groups) {
    const auto emptiest = std::ranges::min_element(filled);
    *emptiest += sizes[group];
    fold_of_group[group] = static_cast<int32_t>(emptiest - filled.begin()) + 1;
  }
  Blocks folds(split.rows);
  std::ranges::transform(split.keys, folds.begin(), [&](int32_t key) { return fold_of_group[key]; });
  return folds;
}

// Equal times stay together, and no block is empty.
Blocks time_blocks(const SplitKeys& split, int64_t count) {
  std::map<double, int64_t> by_time;  // First the rows at each time, and then its block.
  for (const double time : split.times) ++by_time[time];
  require_enough(by_time.size(), count + 1, count, "different times");
  int64_t block = -1;
  int64_t earlier_rows = 0;
  int64_t later_times = std::ssize(by_time);
  for (auto& [time, entry] : by_time) {
    --later_times;
    const int64_t even = earlier_rows * (count + 1) / static_cast<int64_t>(split.rows);
    block = std::clamp(std::max(even, count - later_times), block, block + 1);
    earlier_rows += std::exchange(entry, block);
  }
  Blocks blocks(split.rows);
  std::ranges::transform(split.times, blocks.begin(), [&](double time) { return static_cast<int32_t>(by_time[time]); });
  return blocks;
}

std::vector<size_t> training_rows(const RowParts& parts) {
  std::vector<size_t> rows;
  for (size_t row = 0; row < parts.size(); ++row) {
    if (parts[row] == train_part) rows.push_back(row);
  }
  return rows;
}

}  // namespace

RowParts SplitKeys::parts(const SplitOptions& options) const {
  if (kind == Kind::random) return random_parts(static_cast<int64_t>(rows), options);
  if (kind == Kind::time) return time_parts(times, options);
  return kind == Kind::group ? group_parts(keys, options) : stratified_parts(keys, options);
}

SplitKeys SplitKeys::select(const std::vector<size_t>& some) const {
  SplitKeys result{kind, some.size()};
  for (const size_t row : some) {
    if (!keys.empty()) result.keys.push_back(keys[row]);
    if (!times.empty()) result.times.push_back(times[row]);
  }
  return result;
}

Folds::Folds(SplitKeys keys, int64_t count, double test, uint64_t seed)
    : keys_(std::move(keys)), seed_(mix(seed, count)), blocks_(keys_.rows, -1) {
  using enum SplitKeys::Kind;
  const std::vector<size_t> rows = training_rows(keys_.parts({0, test, seed}));
  const SplitKeys rest = keys_.select(rows);
  const Blocks blocks = rest.kind == time ? time_blocks(rest, count)
                                          : (rest.kind == group ? group_folds : dealt_folds)(rest, count, seed_);
  for (size_t i = 0; i < rows.size(); ++i) blocks_[rows[i]] = blocks[i];
}

RowParts Folds::parts(int64_t fold, double validation) const {
  RowParts parts(blocks_.size());
  std::ranges::transform(blocks_, parts.begin(), [&](int32_t block) {
    if (block == fold) return test_part;
    return block < 0 || (block > fold && keys_.kind == SplitKeys::Kind::time) ? unused_part : train_part;
  });
  if (validation == 0) return parts;
  const std::vector<size_t> rows = training_rows(parts);
  const RowParts inner = keys_.select(rows).parts({validation, 0, mix(seed_, fold)});
  for (size_t i = 0; i < rows.size(); ++i) parts[rows[i]] = inner[i];
  return parts;
}

}  // namespace kindling::detail

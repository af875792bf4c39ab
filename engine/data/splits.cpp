#include <kindling/engine/data/splits.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <ATen/ops/_unique.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/large_vector.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/random.hpp>

namespace kindling {
namespace detail {
namespace {

using PartSizes = std::array<int64_t, 3>;

PartSizes wanted_sizes(size_t count, const SplitOptions& options) {
  if (!(options.validation >= 0 && options.test >= 0 && options.validation + options.test < 1)) {
    throw InputError("the shares for validation and test must be at least 0 and leave rows to train on, but are ",
                     options.validation, " and ", options.test);
  }
  const auto rows = static_cast<int64_t>(count);
  const int64_t held_parts = (options.validation > 0 ? 1 : 0) + (options.test > 0 ? 1 : 0);
  if (rows <= held_parts) throw InputError("there are too few rows to split: ", rows);
  const auto size = [&](double share, int64_t most) {
    return share > 0 ? std::clamp<int64_t>(std::llround(share * static_cast<double>(rows)), 1, most) : 0;
  };
  const int64_t test = size(options.test, rows - held_parts);
  const int64_t validation = size(options.validation, rows - 1 - test);
  return {rows - validation - test, validation, test};
}

// Draws from an urn that holds what is left of each part.
RowPart draw_part(PartSizes& left, uint64_t seed, size_t row) {
  const auto all = static_cast<uint64_t>(left[0] + left[1] + left[2]);
  const auto drawn = static_cast<int64_t>(mix(mix(seed, ~uint64_t{0}), row) % all);
  RowPart part = train_part;
  if (drawn < left[test_part] + left[validation_part]) part = drawn < left[test_part] ? test_part : validation_part;
  --left[part];
  return part;
}

std::vector<int64_t> key_sizes(std::span<const int32_t> keys) {
  std::vector<int64_t> sizes(static_cast<size_t>(std::ranges::max(keys)) + 1);
  for (const int32_t key : keys) ++sizes[key];
  return sizes;
}

std::vector<size_t> shuffled_keys(const std::vector<int64_t>& sizes, uint64_t seed) {
  std::vector<size_t> keys(sizes.size());
  std::iota(keys.begin(), keys.end(), 0);
  std::erase_if(keys, [&](size_t key) { return sizes[key] == 0; });
  for (size_t i = keys.size(); i > 1; --i) std::swap(keys[i - 1], keys[mix(seed, i) % i]);
  return keys;
}

// Deals runs of rows that cannot be parted, in order: to the test part while that brings it nearer to its size, then to
// validation. Each part that is wanted gets a run.
RowParts deal_runs(std::span<const int64_t> runs, const PartSizes& wanted, const char* what) {
  size_t awaiting = std::ranges::count_if(wanted, [](int64_t size) { return size > 0; });
  if (runs.size() < awaiting)
    throw InputError("this split needs at least ", awaiting, " different ", what, ", but the rows have ", runs.size());
  RowParts parts(runs.size(), train_part);
  size_t next = 0;
  for (const RowPart part : {test_part, validation_part}) {
    if (wanted[part] == 0) continue;
    --awaiting;
    for (int64_t size = 0; next + awaiting < runs.size() && (size == 0 || 2 * size + runs[next] <= 2 * wanted[part]);) {
      size += runs[next];
      parts[next++] = part;
    }
  }
  return parts;
}

// Each value's place among the different values, which keeps int64 times exact.
std::vector<int32_t> ranks_of(const at::Tensor& values, const char* what, bool integers) {
  if (values.dim() != 1 || (integers && values.is_floating_point())) {
    throw InputError("the ", what, " must be one ", integers ? "integer" : "number", " per row, but are ",
                     values.scalar_type(), " of shape ", values.sizes());
  }
  if (values.isnan().any().item<bool>()) throw InputError("the ", what, " must not be NaN");
  const at::Tensor ranks =
      std::get<1>(at::_unique(values.cpu(), /*sorted=*/true, /*return_inverse=*/true)).to(at::kInt).contiguous();
  return {ranks.const_data_ptr<int32_t>(), ranks.const_data_ptr<int32_t>() + ranks.numel()};
}

}  // namespace

RowSplit row_numbers(const RowParts& parts) {
  const auto numbers_of = [&](RowPart part) {
    at::Tensor rows = allocate_row_numbers(std::ranges::count(parts, part));
    auto* next = rows.data_ptr<int64_t>();
    for (int64_t row = 0; row < std::ssize(parts); ++row) {
      if (parts[row] == part) *next++ = row;
    }
    return rows;
  };
  return {numbers_of(train_part), numbers_of(validation_part), numbers_of(test_part)};
}

RowParts random_parts(int64_t rows, const SplitOptions& options) {
  PartSizes left = wanted_sizes(rows, options);
  RowParts parts(rows);
  for (size_t row = 0; row < parts.size(); ++row) parts[row] = draw_part(left, options.seed, row);
  return parts;
}

RowParts stratified_parts(std::span<const int32_t> keys, const SplitOptions& options) {
  const PartSizes wanted = wanted_sizes(keys.size(), options);
  const std::vector<int64_t> sizes = key_sizes(keys);
  std::vector<PartSizes> left(sizes.size());
  for (size_t key = 0; key < sizes.size(); ++key) left[key] = {sizes[key], 0, 0};

  for (const RowPart part : {test_part, validation_part}) {
    // Each label gets its share rounded down, and the rows that remain go to the labels that are owed the most.
    const double share = static_cast<double>(wanted[part]) / static_cast<double>(keys.size());
    const auto owed = [&](size_t key) {
      return share * static_cast<double>(sizes[key]) - static_cast<double>(left[key][part]);
    };
    int64_t missing = wanted[part];
    const auto hold_out = [&](size_t key, int64_t rows) {
      rows = std::min({rows, missing, left[key][train_part] - 1});
      left[key][train_part] -= rows;
      left[key][part] += rows;
      missing -= rows;
    };
    std::vector<size_t> order = shuffled_keys(sizes, options.seed);
    for (const size_t key : order) hold_out(key, static_cast<int64_t>(owed(key)));
    std::ranges::stable_sort(order, std::greater(), owed);
    for (const size_t key : order) hold_out(key, 1);
    if (missing > 0 && missing == wanted[part])
      throw InputError("a stratified split keeps a row of each label for training, and that leaves none to hold out");
  }
  RowParts parts(keys.size());
  for (size_t row = 0; row < parts.size(); ++row) parts[row] = draw_part(left[keys[row]], options.seed, row);
  return parts;
}

RowParts group_parts(std::span<const int32_t> keys, const SplitOptions& options) {
  const PartSizes wanted = wanted_sizes(keys.size(), options);
  const std::vector<int64_t> sizes = key_sizes(keys);
  const std::vector<size_t> order = shuffled_keys(sizes, options.seed);
  std::vector<int64_t> runs(order.size());
  std::ranges::transform(order, runs.begin(), [&](size_t key) { return sizes[key]; });
  const RowParts dealt = deal_runs(runs, wanted, "groups");
  RowParts of_key(sizes.size());
  for (size_t i = 0; i < order.size(); ++i) of_key[order[i]] = dealt[i];
  RowParts parts(keys.size());
  std::ranges::transform(keys, parts.begin(), [&](int32_t key) { return of_key[key]; });
  return parts;
}

RowParts time_parts(std::span<const double> times, const SplitOptions& options) {
  const PartSizes wanted = wanted_sizes(times.size(), options);
  LargeVector<double> latest(times.begin(), times.end());
  std::ranges::sort(latest, std::greater());
  LargeVector<int64_t> runs;
  for (size_t i = 0; i < latest.size(); ++i) {
    if (i == 0 || latest[i] != latest[i - 1]) runs.push_back(0);
    ++runs.back();
  }
  const RowParts dealt = deal_runs(runs, wanted, "times");
  std::array<double, 3> earliest{HUGE_VAL, HUGE_VAL, HUGE_VAL};
  for (size_t run = 0, at = 0; run < runs.size(); at += runs[run++]) earliest[dealt[run]] = latest[at];
  RowParts parts(times.size());
  std::ranges::transform(times, parts.begin(), [&](double time) {
    if (time >= earliest[test_part]) return test_part;
    return time >= earliest[validation_part] ? validation_part : train_part;
  });
  return parts;
}

}  // namespace detail

RowSplit random_split(int64_t rows, const SplitOptions& options) {
  return detail::row_numbers(detail::random_parts(rows, options));
}

RowSplit stratified_split(const at::Tensor& labels, const SplitOptions& options) {
  return detail::row_numbers(detail::stratified_parts(detail::ranks_of(labels, "labels", /*integers=*/true), options));
}

RowSplit group_split(const at::Tensor& groups, const SplitOptions& options) {
  return detail::row_numbers(detail::group_parts(detail::ranks_of(groups, "groups", /*integers=*/true), options));
}

RowSplit time_split(const at::Tensor& times, const SplitOptions& options) {
  const std::vector<int32_t> ranks = detail::ranks_of(times, "times", /*integers=*/false);
  return detail::row_numbers(detail::time_parts(std::vector<double>(ranks.begin(), ranks.end()), options));
}

}  // namespace kindling

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <ATen/core/Tensor.h>

namespace kindling {

struct SplitOptions {
  /// `validation` and `test` are shares of all the rows. A share above 0 gets at least one row.
  double validation = 0.2;
  double test = 0;
  uint64_t seed = 0;
};

/// Ascending int64 row numbers, for `Dataset::select`. Each row is in exactly one part.
struct RowSplit {
  at::Tensor train;
  at::Tensor validation;
  at::Tensor test;
};

[[nodiscard]] RowSplit random_split(int64_t rows, const SplitOptions& options = {});
/// Holds out about the same share of each integer label, and keeps at least one row of each for training.
[[nodiscard]] RowSplit stratified_split(const at::Tensor& labels, const SplitOptions& options = {});
/// Keeps rows that have the same integer in `groups` in the same part.
[[nodiscard]] RowSplit group_split(const at::Tensor& groups, const SplitOptions& options = {});
/// Tests on the latest rows, and validates on those before them. Equal times stay together.
[[nodiscard]] RowSplit time_split(const at::Tensor& times, const SplitOptions& options = {});

// The same with a byte per row, for tables that fill much of the memory. Keys count from 0 without large gaps.
namespace detail {

/// Only a fold leaves rows unused.
enum RowPart : uint8_t { train_part, validation_part, test_part, unused_part };
using RowParts = std::vector<RowPart>;

RowSplit row_numbers(const RowParts& parts);
RowParts random_parts(int64_t rows, const SplitOptions& options);
RowParts stratified_parts(std::span<const int32_t> keys, const SplitOptions& options);
RowParts group_parts(std::span<const int32_t> keys, const SplitOptions& options);
RowParts time_parts(std::span<const double> times, const SplitOptions& options);

}  // namespace detail
}  // namespace kindling

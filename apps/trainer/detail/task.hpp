#pragma once

#include <optional>

#include <kindling/apps/trainer/data.hpp>

namespace kindling::trainer::detail {

/// Data that is checked and split, with targets as the loss takes them. A set that is not there has no rows.
struct Splits {
  Task task;
  Dataset train;
  Dataset validation;
  Dataset test;
};

/// Checks every row: inputs and targets are finite, and labels are in range. Without `kind`, the targets decide it.
Splits prepare(const Data& data, std::optional<TaskKind> kind, bool takes_ids, uint64_t seed);

}  // namespace kindling::trainer::detail

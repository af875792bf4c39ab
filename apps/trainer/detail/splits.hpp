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
  std::shared_ptr<const InputReader> reader{};
  std::vector<std::string> notes{};
};

/// Checks every row: inputs and targets are finite, and labels are in range. Without `kind`, the targets decide it.
Splits prepare(const Data& data, std::optional<TaskKind> kind, bool takes_ids, uint64_t seed);

/// Further rows, checked in the same way against a task that is settled.
Dataset conform(const Table& table, const Task& task);

}  // namespace kindling::trainer::detail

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
  bool has_own_loss = false;
  bool validates_on_latest = false;
  /// Whether the validation rows are from the training data's files.
  bool validates_on_share = false;
  /// One sample's, as the source gave them.
  std::vector<int64_t> target_shape{};
};

/// Checks every row: inputs and targets are finite, and labels are in range. Where the request leaves the kind of
/// task open, the targets decide it.
Splits prepare(const Data& data, const DataRequest& request);

/// Further rows, checked in the same way against a task that is settled.
Dataset conform(const Table& table, const Task& task, bool is_for_exported);

/// "input", or else the first of several inputs that is not the mask.
const Column& first_input(const Dataset& rows, const std::string& mask);

}  // namespace kindling::trainer::detail

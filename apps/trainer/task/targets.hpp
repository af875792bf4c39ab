#pragma once

#include <optional>
#include <string>

#include <kindling/apps/trainer/data.hpp>

// What the targets of a table ask of a model, and whether they are in order.
namespace kindling::trainer::detail {

/// Fills in all that the task says about the training table's targets.
void settle_targets(const Data& data, const DataRequest& request, Task& task);

/// The table's targets as the loss takes them: labels as integers, and anything else as `[rows, outputs]` floats.
[[nodiscard]] Column checked_targets(const Table& table, const Task& task);

/// For tokens `[rows, length]`: the one after each, and -100 after the last.
[[nodiscard]] at::Tensor next_labels(const Column& labels);

/// Which dimension of one sample's scores has the classes, if the others are those of its labels. A size of -1 fits
/// any.
[[nodiscard]] std::optional<size_t> class_dimension(at::IntArrayRef scores, at::IntArrayRef labels);

/// Adds up what `measure` gives for each piece of a column's rows, over their first dimension and in float64.
at::Tensor sum_over_rows(const Column& column,
                         const std::function<at::Tensor(const at::Tensor&)>& measure = std::identity());

}  // namespace kindling::trainer::detail

#pragma once

#include <kindling/engine/data/table/table_encoding.hpp>

// The arithmetic of the column types `robust_number` and `date`.
namespace kindling::detail {

/// Sets the offset, the scale, and the quantiles or the cycles. `values` is a sample of the training cells that are not
/// missing, and has at least one.
void fit_rich_input(std::vector<double> values, ColumnEncoding& column);

/// Writes the column's `width()` inputs. NaN is a missing cell.
void write_rich_input(const ColumnEncoding& column, double value, float* inputs);
/// The same for a vector of cells, as `[rows, width]`, in operators that the export to ONNX can trace.
[[nodiscard]] at::Tensor rich_inputs(const ColumnEncoding& column, const at::Tensor& cells);

/// Whether training had only ticks and blanks in the column. A 0 is then a box that is not ticked.
bool takes_zero_as_blank(const ColumnEncoding& column);

}  // namespace kindling::detail

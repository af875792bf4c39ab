// A table's encoding in LibTorch's operators, so that the export to ONNX can trace it. It follows RowWriter.
#pragma once

#include <string>
#include <vector>

#include <kindling/engine/data/table/table_encoding.hpp>
#include <kindling/models/detail/onnx/export_function.hpp>

namespace kindling::trainer::detail {

/// One for each of the encoding's inputs: float64 for numbers and dates, and text for the others.
std::vector<kindling::detail::onnx::Input> column_inputs(const TableEncoding& encoding);

/// What Python's `kindling.inputs_for` needs to read cells as `predict` does, as JSON.
std::string cell_rules(const TableEncoding& encoding);

/// The model's "input", from a vector for each of those.
at::Tensor encode_columns(const TableEncoding& encoding, const std::vector<at::Tensor>& columns);

}  // namespace kindling::trainer::detail

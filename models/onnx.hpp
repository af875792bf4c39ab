#pragma once

#include <filesystem>

#include <kindling/engine/base/model.hpp>

namespace kindling {

/// Writes the model's forward pass, in evaluation mode, as an ONNX file that takes batches of any size.
///
/// The file's inputs are the tensors of `example` that the model reads, and its output is "prediction". All sizes but
/// the batch size are those of the example. If the model calls an operator that has no translation, the error names it.
void export_onnx(const Model& model, const Batch& example, const std::filesystem::path& path);

}  // namespace kindling

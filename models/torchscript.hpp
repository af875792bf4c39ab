#pragma once

#include <filesystem>

#include <kindling/engine/base/model.hpp>
#include <kindling/models/import_options.hpp>

namespace kindling {

/// A module that Python saved with `torch.jit.script(model).save(path)`, on the CPU and in training mode. Its `forward`
/// takes the batch's "input" and returns a tensor. Its tensors are named as in the scripted module's `state_dict()`.
///
/// The file is code, and loading it runs that code: take only files that you trust.
[[nodiscard]] Model torchscript(const std::filesystem::path& path, const ImportOptions& options = {});

}  // namespace kindling

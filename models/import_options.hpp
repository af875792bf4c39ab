#pragma once

#include <string>
#include <vector>

namespace kindling {

/// How a model that Python has saved is read.
struct ImportOptions {
  /// Whether a model with 16-bit weights becomes a float32 model. In 16 bits, most of an update is rounded away.
  bool widen = true;
  /// Whether to accept a model whose file holds only the training mode or only the evaluation mode, though they differ.
  bool allow_one_mode = false;
  /// The passes that are not to rewrite an exported model, by name.
  std::vector<std::string> skip_passes{};
};

}  // namespace kindling

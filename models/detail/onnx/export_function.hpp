#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/base/named_tensors.hpp>

namespace kindling::detail::onnx {

struct Input {
  std::string name;
  /// One sample, without the dimension of the batch.
  at::Tensor sample;
  /// For an input of text: the integer that the function gets for each text. Any other text gives -1.
  std::optional<std::map<std::string, int64_t>> codes{};
  /// What to feed, for the file's metadata.
  std::string description{};
};

/// A computation on batches, and what the file says of it.
struct Function {
  std::vector<Input> inputs;
  /// Takes a tensor for each input, and returns the outputs.
  std::function<NamedTensors(const std::vector<at::Tensor>&)> run;
  /// If there are any, the first output's integers become these texts, and any other integer the empty text.
  std::vector<std::string> labels{};
  std::map<std::string, std::string> metadata{};
  /// If it is not 0, all inputs are sequences of one length, which may be any up to this.
  int64_t longest = 0;
};

/// Writes the function as an ONNX file for any batch size. The file lacks the inputs that no output depends on. An
/// input that has an output's name gets the ending "_input".
void export_function(const Function& function, const std::filesystem::path& path);

}  // namespace kindling::detail::onnx

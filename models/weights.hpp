#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <kindling/engine/base/model.hpp>

namespace kindling {

struct WeightsOptions {
  /// Maps a name in the weights, or its leading dotted parts, to the model's name. The longest match wins. An empty key
  /// adds a prefix, and an empty value removes one.
  std::map<std::string, std::string> renames{};
  /// Whether the model keeps its own head (its last layer) if the head in the weights has another number of outputs.
  bool allow_new_head = true;
};

/// What `load_weights` did, by the model's names.
struct LoadedWeights {
  std::vector<std::string> loaded{};
  /// The head's tensors, if they were left as they were.
  std::vector<std::string> new_head{};
  /// The first convolution's weight, if its filters were summed over three colours to take grey images.
  std::vector<std::string> summed{};
};

/// Copies weights into a model, in the model's dtypes and layouts. On a mismatch, it throws and changes nothing. The
/// weights may lack "num_batches_tracked", and need only one name for tied weights. Nothing else may be missing.
LoadedWeights load_weights(const Model& model, const NamedTensors& weights, const WeightsOptions& options = {});
/// The same, from a safetensors file.
LoadedWeights load_weights(const Model& model, const std::filesystem::path& path, const WeightsOptions& options = {});

namespace detail {
/// Whether `name` is `prefix`, or begins with it and a dot.
[[nodiscard]] bool has_dotted_prefix(std::string_view name, std::string_view prefix);
}  // namespace detail

}  // namespace kindling

#pragma once

#include <set>
#include <string>

#include <kindling/engine/base/model.hpp>

namespace kindling::detail {

/// A second base class for a module that is read from a file with frozen weights. What is saved may lack those.
struct FrozenSource {
  virtual ~FrozenSource() = default;

  /// The parameters that are frozen in the file.
  std::set<std::string> frozen;
  /// Those of them that are not saved, since they are known to stay as the file has them. At first there are none.
  std::set<std::string> unsaved;
};

/// In the metadata of a safetensors file that lacks such weights: the name of the file beside it that has them.
inline constexpr const char* frozen_in_key = "frozen_in";

/// Null if the model has none.
[[nodiscard]] FrozenSource* frozen_source_of(const Model& model);

/// `tensors` are named as the model's.
[[nodiscard]] NamedTensors without_unsaved(const Model& model, const NamedTensors& tensors);

/// As `into.copy_from(saved)`, for tensors that are named as the model's. But `saved` may lack the frozen ones, and any
/// that it has are saved from now on.
void load_saved(const Model& model, const NamedTensors& into, const NamedTensors& saved);

}  // namespace kindling::detail

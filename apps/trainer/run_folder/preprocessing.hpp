#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <kindling/apps/trainer/registry.hpp>
#include <kindling/apps/trainer/run_folder/fingerprint.hpp>

namespace kindling::trainer::detail {

/// All that a run has fitted besides its weights. This is its preprocessing.json.
struct Preprocessing {
  static constexpr size_t most_bytes = size_t{1} << 32;

  Task task;
  std::shared_ptr<const InputReader> reader;
  /// The fingerprint of the data that it was fitted to.
  Fingerprint data{};

  static Preprocessing parse(const std::string& text, const Registry& registry);
  [[nodiscard]] std::string text() const;

  /// Whether data that was loaded with this `reader` at hand has its columns and labels. A user's reader is not asked.
  [[nodiscard]] bool describes(const Splits& splits) const;
};

}  // namespace kindling::trainer::detail

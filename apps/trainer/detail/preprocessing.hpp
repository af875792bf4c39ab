#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <kindling/apps/trainer/registry.hpp>

namespace kindling::trainer::detail {

/// All that a run has fitted besides its weights. This is its preprocessing.json.
struct Preprocessing {
  Task task;
  std::shared_ptr<const InputReader> reader;
  /// The fingerprint of the data that it was fitted to.
  std::string data{};

  static Preprocessing read(const std::filesystem::path& folder, const Registry& registry);
  [[nodiscard]] std::string text() const;
};

}  // namespace kindling::trainer::detail

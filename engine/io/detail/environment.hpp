#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace kindling::detail {

/// Nothing if it is unset or empty.
inline std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Kindling never sets one.
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace kindling::detail

#include <kindling/engine/io/cache_folder.hpp>

#include <cstdlib>

#include <kindling/engine/error.hpp>

namespace kindling::detail {

std::filesystem::path cache_folder(std::string_view purpose) {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing in Kindling changes the environment.
  for (const auto& [variable, below] : {std::pair{"KINDLING_CACHE", ""}, std::pair{"XDG_CACHE_HOME", "kindling"},
                                        std::pair{"HOME", ".cache/kindling"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != 0) return std::filesystem::path(value) / below;
  }
  // NOLINTEND(concurrency-mt-unsafe)
  throw InputError("there is no folder ", purpose, ": set KINDLING_CACHE");
}

}  // namespace kindling::detail

#include <kindling/engine/io/detail/cache_folder.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/io/detail/environment.hpp>

namespace kindling::detail {

std::filesystem::path cache_folder(std::string_view purpose) {
  for (const auto& [variable, below] : {std::pair{"KINDLING_CACHE", ""}, std::pair{"XDG_CACHE_HOME", "kindling"},
                                        std::pair{"HOME", ".cache/kindling"}}) {
    if (const auto value = environment_variable(variable)) return std::filesystem::path(*value) / below;
  }
  throw InputError("there is no folder ", purpose, ": set KINDLING_CACHE");
}

}  // namespace kindling::detail

#pragma once

#include <filesystem>
#include <string_view>

namespace kindling::detail {

/// Kindling's cache, which need not exist yet. If the environment names none, it throws: there is no folder `purpose`.
std::filesystem::path cache_folder(std::string_view purpose);

}  // namespace kindling::detail

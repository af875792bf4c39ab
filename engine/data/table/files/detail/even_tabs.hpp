#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace kindling::detail {

/// Whether all lines of a file have the same number of tabs, apart from empty lines and titles. That number may be 0
/// only for a .tsv file. Many writers of such files escape no quotes. A pipe cannot be read again, so it is judged by
/// the lines of `buffered`.
bool has_even_tabs(const std::filesystem::path& path, const std::string& encoding, std::string_view buffered);

}  // namespace kindling::detail

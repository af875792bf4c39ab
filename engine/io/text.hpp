#pragma once

#include <string>
#include <string_view>

namespace kindling::detail {

/// Text as UTF-8 with no byte-order mark. It takes UTF-8, UTF-16 of either byte order, and otherwise Windows-1252.
std::string to_utf8(std::string_view bytes);

}  // namespace kindling::detail

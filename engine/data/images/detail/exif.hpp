#pragma once

#include <string_view>

namespace kindling::detail {

/// The orientation, 1 to 8, in EXIF data that begins at its TIFF header. It is 1, upright, if there is no valid one.
int exif_orientation(std::string_view tiff) noexcept;

}  // namespace kindling::detail

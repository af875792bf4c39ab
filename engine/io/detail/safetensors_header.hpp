#pragma once

#include <cstdint>
#include <string>

namespace kindling::detail {

inline constexpr uint64_t most_header_bytes = 100'000'000;

/// Throws unless `text` is a shallow JSON object, with no tensor named twice, that is small enough to be parsed.
void check_safetensors_header(const std::string& text);

}  // namespace kindling::detail

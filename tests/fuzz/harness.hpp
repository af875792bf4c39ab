#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// A target defines `seeds` and `read`, and has a line in scripts/fuzz.
namespace fuzz {

/// Valid files to start from.
std::vector<std::string> seeds();
/// Hands `bytes` to the reader. Anything but a return or an InputError is a finding.
void read(std::string_view bytes);

/// For readers that take a path: a file in memory with these bytes, until the next call.
std::filesystem::path as_file(std::string_view bytes);

}  // namespace fuzz

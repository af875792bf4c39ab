#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

namespace kindling::detail {

struct Download {
  std::string url;
  std::filesystem::path target;
  /// In hex, of the content once unpacked, so that it holds for a mirror that has recompressed the file.
  std::string sha256;
  /// The most to accept, packed or unpacked.
  int64_t most_bytes;
  /// `total` is 0 while it is unknown.
  std::function<void(int64_t received, int64_t total)> progress{};
};

/// Fetches a file over HTTP or HTTPS. The target appears only once it is whole and verified.
void download(const Download& request);

}  // namespace kindling::detail

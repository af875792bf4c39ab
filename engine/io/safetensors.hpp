#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include <kindling/engine/base/named_tensors.hpp>

namespace kindling {

/// The content of a safetensors file. Reading one never runs code from it.
struct Safetensors {
  NamedTensors tensors{};
  std::map<std::string, std::string> metadata{};
};

/// Writes atomically. Tensors may be on any device and in any layout.
void write_safetensors(const std::filesystem::path& path, const Safetensors& content);
/// Returns tensors on the CPU. Throws if tensors overlap, leave gaps, repeat a name, or have inconsistent sizes. The
/// header may have at most 100 MB, 100,000 tensors and 2,000,000 JSON values, and a name at most 4,096 bytes. A path
/// that ends in ".json" is the index of a sharded checkpoint, and gives the tensors of all its shards. A file of over
/// 256 MiB is mapped, so do not write into it while its tensors are in use. It may be replaced or removed.
[[nodiscard]] Safetensors read_safetensors(const std::filesystem::path& path);

/// The same, in memory.
[[nodiscard]] std::string encode_safetensors(const Safetensors& content);
[[nodiscard]] Safetensors decode_safetensors(std::string_view bytes);

}  // namespace kindling

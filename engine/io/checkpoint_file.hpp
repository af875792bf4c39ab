#pragma once

#include <filesystem>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/base/state_dict.hpp>

namespace kindling {

/// The version that is written. Every earlier one can be read.
inline constexpr int checkpoint_format = 1;

/// Thrown for a file that is truncated, altered, or not a checkpoint at all.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

/// Writes `state` atomically, as a safetensors file with a format version and a checksum.
void write_checkpoint(const std::filesystem::path& path, const StateDict& state);
/// Returns the state with its tensors on the CPU, once all of the file has been checked.
[[nodiscard]] StateDict read_checkpoint(const std::filesystem::path& path);

namespace detail {
/// The same in memory, and with no checksum, for sending state to other ranks.
[[nodiscard]] std::string encode_checkpoint(const StateDict& state);
[[nodiscard]] StateDict decode_checkpoint(std::string_view bytes);
}  // namespace detail

}  // namespace kindling

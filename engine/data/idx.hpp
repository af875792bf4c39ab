#pragma once

#include <filesystem>

#include <kindling/engine/data/dataset.hpp>
#include <kindling/engine/data/shards.hpp>

namespace kindling {

/// The tensor in an IDX file, gzipped or not, in the file's own dtype. The limits are 8 dimensions and 128 GiB.
[[nodiscard]] at::Tensor read_idx(const std::filesystem::path& path);

/// "input" and "target" from IDX files. Inputs of bytes are delivered as float32 / 255, and `[N, H, W]` as images
/// of one channel.
[[nodiscard]] Dataset idx_dataset(const Shards& input, const Shards& target, Backing backing = Backing::automatic);

}  // namespace kindling

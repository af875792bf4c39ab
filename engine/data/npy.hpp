#pragma once

#include <filesystem>

#include <kindling/engine/data/dataset.hpp>
#include <kindling/engine/data/shards.hpp>

namespace kindling {

/// The array in a NumPy `.npy` file, gzipped or not: booleans, integers or floats, of either byte order, in C or
/// Fortran order. The limits are a header of 64 KiB, 32 dimensions and 128 GiB.
[[nodiscard]] at::Tensor read_npy(const std::filesystem::path& path);

/// "input" and "target" from `.npy` files. Inputs are delivered as float32, with their values as they are. A mapped
/// file is never written to, and must not change while it is in use.
[[nodiscard]] Dataset npy_dataset(const Shards& input, const Shards& target, Backing backing = Backing::automatic);

}  // namespace kindling

#pragma once

#include <filesystem>
#include <functional>

#include <kindling/engine/data/dataset.hpp>

/// Tensors that may be larger than memory.
namespace kindling::detail {

/// How much of such a tensor is worked on at a time.
inline constexpr int64_t piece_bytes = 16 << 20;

/// The row-major tensor that lies in a file from `offset` on. Writing to it never changes the file.
at::Tensor map_file(const std::filesystem::path& path, int64_t offset, at::IntArrayRef shape, at::ScalarType dtype);

/// An unfilled tensor. If it is to be mapped, or would take more than a quarter of the memory, it lies in a nameless
/// file in the cache folder.
at::Tensor allocate(at::IntArrayRef shape, at::ScalarType dtype, Backing backing);

/// Whether a tensor's memory is a mapping that one of these made.
bool is_mapped(const at::Tensor& tensor);

/// Hands out a column's rows in order, about `piece_bytes` at a time, to be read only.
void for_each_piece(const Column& column, const std::function<void(const at::Tensor& rows, int64_t first)>& take);

}  // namespace kindling::detail

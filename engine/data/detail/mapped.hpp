#pragma once

#include <filesystem>
#include <functional>
#include <vector>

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

/// For one of several things that are held at once, such as a number for each row: mapped if it would take more than a
/// sixteenth of the memory.
Backing backing_among_several(int64_t bytes);

/// An unfilled int64 for each row, with such a backing.
at::Tensor allocate_row_numbers(int64_t rows);

/// Whether a tensor's memory is a mapping that one of these made.
bool is_mapped(const at::Tensor& tensor);

/// The rows in a piece of that column: about a million values, which stay few even as int64.
int64_t rows_per_piece(const Column& column);

/// Those rows, to be read only. They are copied only if they do not lie together.
at::Tensor piece_of(const Column& column, int64_t first, int64_t count);

/// Hands out a column's rows in order, a piece at a time.
void for_each_piece(const Column& column, const std::function<void(const at::Tensor& rows, int64_t first)>& take);

/// A tensor that rows are added to. It moves to a mapped file if it grows large.
class GrowingRows {
 public:
  /// Makes room for that many rows in all, of the shape and the dtype that `like` has.
  void reserve(int64_t rows, const at::Tensor& like, Backing backing);
  void add(const at::Tensor& rows);
  [[nodiscard]] at::Tensor rows() const { return room_.narrow(0, 0, size_); }

 private:
  at::Tensor room_;
  int64_t size_ = 0;
};

/// All of a column's rows as one tensor, each piece after `change`, which is also told the piece's first row.
at::Tensor changed_in_pieces(const Column& column, const std::function<at::Tensor(const at::Tensor&, int64_t)>& change);

}  // namespace kindling::detail

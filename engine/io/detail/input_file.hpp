#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include <ATen/core/Tensor.h>

#include <kindling/engine/base/error.hpp>

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's.

namespace kindling::detail {

/// The most that a reader holds of one tensor, however well the file is compressed.
inline constexpr int64_t most_tensor_bytes = int64_t{1} << 37;
/// A larger file of arrays is mapped, and not read.
inline constexpr int64_t most_unmapped_bytes = 256 << 20;

/// Reads a file from start to end, and unpacks it if its content is gzip. Every error names the file.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  /// Reads up to `size` bytes; fewer only at the end of the file.
  size_t read_some(void* buffer, size_t size);
  /// Reads exactly `size` bytes of `what`.
  std::string read(size_t size, const char* what);
  /// The rest of the file, which must not be longer than `most` bytes.
  std::string read_rest(size_t most);
  /// Hands on the rest of the file, a megabyte at a time.
  void for_each_piece(const std::function<void(std::string_view)>& take);

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  /// Once something has been read.
  [[nodiscard]] bool is_gzip() const;

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw InputError(path_.string(), ": ", parts...);
  }

 private:
  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

/// The bytes that a tensor of this shape takes, or -1 if a size is negative or that is past `most_tensor_bytes`.
int64_t checked_bytes(at::IntArrayRef shape, at::ScalarType dtype);

/// What `errno` says.
std::string system_error_text();

}  // namespace kindling::detail

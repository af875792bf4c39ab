#pragma once

#include <filesystem>
#include <string_view>

namespace kindling::detail {

/// A file that appears whole or not at all. It is written beside its target, and synced and renamed by `commit`.
/// Without that call, nothing is left behind and an older file of that name stays as it was. A link is
/// followed, and an older file passes its permissions on.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path target);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

  /// Where the bytes are until then.
  [[nodiscard]] const std::filesystem::path& temporary() const noexcept { return temporary_; }

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  int descriptor_;
  size_t size_ = 0;
};

/// Replaces a file's content, atomically.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Removes what the AtomicFiles of a killed process have left in a folder. Nobody else may be writing there.
void remove_unfinished_files(const std::filesystem::path& folder);
/// Writes all of `bytes` to an open file, or throws an error that names `path`.
void write_fully(int descriptor, std::string_view bytes, const std::filesystem::path& path);
[[noreturn]] void throw_write_error(const std::filesystem::path& path);

}  // namespace kindling::detail

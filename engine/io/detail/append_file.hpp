#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace kindling::detail {

/// A log file. It and its folder are created by the first write, and what it already holds is kept.
class AppendFile {
 public:
  explicit AppendFile(std::filesystem::path path) : path_(std::move(path)) {}
  AppendFile(const AppendFile&) = delete;
  AppendFile& operator=(const AppendFile&) = delete;
  ~AppendFile() { close(); }

  /// Unbuffered, so that `tail -f` and a crash both see every row.
  void write(std::string_view bytes = {});
  /// Keeps the bytes until the next `write` or `sync`, so that many rows take one call of the system.
  void hold(std::string_view bytes) { held_ += bytes; }
  void sync();
  /// 0 for what is not there, or is no regular file.
  [[nodiscard]] int64_t size() const;
  /// Drops all but the first `bytes`, and says whether there were as many.
  bool cut_to(int64_t bytes);
  /// The next write opens the file again, as it must after the file has been replaced.
  void close();

 private:
  std::filesystem::path path_;
  std::string held_;
  int descriptor_ = -1;
};

}  // namespace kindling::detail

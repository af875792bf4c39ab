#pragma once

#include <filesystem>
#include <string_view>

namespace kindling::detail {

/// A log file. It and its folder are created by the first write, and what it already holds is kept.
class AppendFile {
 public:
  explicit AppendFile(std::filesystem::path path) : path_(std::move(path)) {}
  AppendFile(const AppendFile&) = delete;
  AppendFile& operator=(const AppendFile&) = delete;
  ~AppendFile();

  /// Unbuffered, so that `tail -f` and a crash both see every row.
  void write(std::string_view bytes);
  void sync();

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace kindling::detail

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <kindling/engine/data/shards.hpp>

namespace kindling::detail {

/// The files that some `Shards` stand for at this moment.
class ShardList {
 public:
  /// Throws if a folder or a glob has no file, or if it is in doubt which of a folder's files are meant.
  explicit ShardList(const Shards& shards);

  /// Sorted, and at least one.
  [[nodiscard]] const std::vector<std::filesystem::path>& files() const noexcept { return files_; }
  [[nodiscard]] const Shards& shards() const noexcept { return shards_; }
  /// Whether one file was named directly.
  [[nodiscard]] bool is_one_file() const { return shards_.paths() == files_ && files_.size() == 1; }
  /// A file's path from the folder that was named, or that they all share.
  [[nodiscard]] std::string name_of(size_t shard) const;

  /// The columns that folders such as "year=2024" give, within that same folder.
  [[nodiscard]] std::vector<std::string> partition_columns() const;
  /// That of any folder above the file. It is empty for Hive's null.
  [[nodiscard]] std::optional<std::string> partition_value(size_t shard, std::string_view column) const;

  /// One number for a shard and a line in it. In the first shard, that is the line itself.
  [[nodiscard]] static int64_t line_in(size_t shard, int64_t line) {
    return static_cast<int64_t>(shard << line_bits) + line;
  }
  /// For such a number: "line 7", or "part-3.csv, line 7".
  [[nodiscard]] std::string place(int64_t line, std::string_view unit = "line") const;

 private:
  static constexpr int line_bits = 40;

  Shards shards_;
  std::vector<std::filesystem::path> files_;
  std::filesystem::path root_;
};

/// Whether one of them is a pipe or a device, which can be read only once.
[[nodiscard]] bool has_pipe(const Shards& shards);

}  // namespace kindling::detail

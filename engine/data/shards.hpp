#pragma once

#include <concepts>
#include <filesystem>
#include <string>
#include <vector>

namespace kindling {

/// The files of one data set: a file, a folder, a glob such as "train-*.csv", or a list of those. A reader takes them
/// as if they were joined in the order of their names.
class Shards {
 public:
  Shards() = default;
  template <std::convertible_to<std::filesystem::path> Path>
  Shards(const Path& path) : Shards(std::vector<std::filesystem::path>{path}) {}
  Shards(std::initializer_list<std::filesystem::path> paths) : Shards(std::vector(paths)) {}
  /// Empty paths are left out.
  Shards(std::vector<std::filesystem::path> paths);

  [[nodiscard]] bool empty() const noexcept { return paths_.empty(); }
  /// As they were given.
  [[nodiscard]] const std::vector<std::filesystem::path>& paths() const noexcept { return paths_; }
  /// What messages call them.
  [[nodiscard]] std::string string() const;

 private:
  std::vector<std::filesystem::path> paths_;
};

}  // namespace kindling

#include <kindling/apps/trainer/sweep/input_files.hpp>

#include <algorithm>
#include <set>

#include <sys/stat.h>

#include <kindling/apps/trainer/run_folder/run_identity.hpp>
#include <kindling/engine/data/detail/shard_list.hpp>
#include <kindling/engine/data/images/detail/image_list.hpp>
#include <kindling/engine/data/random.hpp>
#include <kindling/engine/io/detail/checksum.hpp>

namespace kindling::trainer::detail {
namespace {

// A folder may hold much that is never read, such as the sweep itself.
std::vector<std::filesystem::path> files_read_in(const std::filesystem::path& path, bool has_shards) try {
  if (has_shards) return kindling::detail::ShardList(path).files();
  if (!std::filesystem::is_directory(path)) return {path};
  std::vector<std::filesystem::path> files;
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"}) {
    if (std::filesystem::exists(path / name)) files.push_back(path / name);
  }
  return files.empty() ? kindling::detail::list_images(path, /*in_classes=*/false).files : files;
} catch (const InputError&) {
  return {};  // Whoever reads it says what is wrong.
}

uint64_t stamp_of(const std::vector<std::filesystem::path>& files) {
  uint64_t stamp = 0;
  for (const auto& file : files) {
    struct stat status{};
    stat(file.c_str(), &status);
    for (const uint64_t part : std::initializer_list<uint64_t>{
             std::hash<std::string>()(file), status.st_ino, static_cast<uint64_t>(status.st_size),
             static_cast<uint64_t>(status.st_ctim.tv_sec), static_cast<uint64_t>(status.st_ctim.tv_nsec)})
      stamp = kindling::detail::mix(stamp, part);
  }
  return stamp;
}

}  // namespace

InputFiles::InputFiles(const SweepPlan& plan) {
  plan.for_each_recipe([&](const Recipe& recipe) {
    const std::set<std::string> sharded{"csv", "idx", "npy", "parquet", "safetensors", "text"};
    for (const std::string part : {"data", "model"}) {
      for (const auto& [key, value] : recipe.resolved[part].items()) {
        for (const std::string& path : absolute_paths_in(value))
          paths_[path] = part == "data" && key != "tokenizer" && sharded.contains(recipe.data.name);
      }
    }
  });
}

Json InputFiles::checksums() const {
  Json checksums = Json::object();
  for (const auto& [path, has_shards] : paths_) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path, ignored)) checksums[path] = checksum_of_file(path);
    if (checksums.contains(path) || std::filesystem::is_other(path, ignored)) continue;
    kindling::detail::Checksum checksum;
    for (const auto& file : files_read_in(path, has_shards)) {
      if (!std::filesystem::exists(file, ignored)) continue;
      checksum.add(file.lexically_relative(path).string());
      checksum.add(checksum_of_file(file));
    }
    checksums[path] = checksum.text();
  }
  return checksums;
}

std::vector<uint64_t> InputFiles::stamps() const {
  std::vector<uint64_t> stamps;
  stamps.reserve(paths_.size());
  for (const auto& [path, has_shards] : paths_) stamps.push_back(stamp_of(files_read_in(path, has_shards)));
  return stamps;
}

void InputFiles::require_unchanged(const std::vector<uint64_t>& earlier) const {
  for (size_t i = 0; const auto& [path, has_shards] : paths_) {
    if (stamp_of(files_read_in(path, has_shards)) == earlier.at(i++)) continue;
    throw Error(path, " has changed while the sweep was running; put back what it held, and continue with --resume");
  }
}

}  // namespace kindling::trainer::detail

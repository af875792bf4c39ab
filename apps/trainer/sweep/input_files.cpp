#include <kindling/apps/trainer/sweep/input_files.hpp>

#include <algorithm>
#include <set>

#include <sys/stat.h>

#include <kindling/apps/trainer/run_folder/run_identity.hpp>
#include <kindling/engine/data/images/detail/image_list.hpp>
#include <kindling/engine/data/random.hpp>
#include <kindling/engine/io/detail/checksum.hpp>

namespace kindling::trainer::detail {
namespace {

// A folder may hold much that is never read, such as the sweep itself.
std::vector<std::filesystem::path> files_read_in(const std::filesystem::path& path) {
  if (!std::filesystem::is_directory(path)) return {path};
  std::vector<std::filesystem::path> files;
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"}) {
    if (std::filesystem::exists(path / name)) files.push_back(path / name);
  }
  try {
    return files.empty() ? kindling::detail::list_images(path, /*in_classes=*/false).files : files;
  } catch (const InputError&) {
    return {};  // It has no pictures.
  }
}

uint64_t stamp_of(const std::filesystem::path& path) {
  uint64_t stamp = 0;
  for (const auto& file : files_read_in(path)) {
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
  std::set<std::string> named;
  plan.for_each_recipe([&](const Recipe& recipe) {
    for (const char* part : {"data", "model"}) {
      for (const auto& each : flattened(recipe.resolved[part])) named.insert(each.second);
    }
  });
  std::ranges::copy_if(named, std::back_inserter(paths_),
                       [](const std::string& value) { return value.starts_with('/'); });
}

Json InputFiles::checksums() const {
  Json checksums = Json::object();
  for (const auto& path : paths_) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path, ignored)) checksums[path] = checksum_of_file(path);
    if (!std::filesystem::is_directory(path, ignored)) continue;
    kindling::detail::Checksum checksum;
    for (const auto& file : files_read_in(path)) {
      checksum.add(file.lexically_relative(path).string());
      checksum.add(checksum_of_file(file));
    }
    checksums[path] = checksum.text();
  }
  return checksums;
}

std::vector<uint64_t> InputFiles::stamps() const {
  std::vector<uint64_t> stamps(paths_.size());
  std::ranges::transform(paths_, stamps.begin(), stamp_of);
  return stamps;
}

void InputFiles::require_unchanged(const std::vector<uint64_t>& earlier) const {
  for (size_t i = 0; i < paths_.size(); ++i) {
    if (stamp_of(paths_[i]) == earlier.at(i)) continue;
    throw Error(paths_[i].string(),
                " has changed while the sweep was running; put back what it held, and continue with --resume");
  }
}

}  // namespace kindling::trainer::detail

#include <kindling/engine/data/images/detail/image_list.hpp>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/images/detail/image_file.hpp>

namespace kindling::detail {
namespace {

namespace fs = std::filesystem;

std::string lower_case_name(std::string name) {
  for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter;
  return name;
}

// A file with such a name counts whatever is in it, so that a broken image is named and not passed over.
bool is_named_as_image(const fs::path& file) {
  const std::string extension = lower_case_name(file.extension());
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png" || extension == ".webp";
}

struct ImageWalk {
  bool in_classes;
  std::vector<fs::path> images{};
  /// By the reason.
  std::map<std::string, std::vector<fs::path>> skipped{};

  void visit(const fs::path& folder, int depth) {
    constexpr int deepest = 32;
    if (depth > deepest) {
      throw InputError(folder.string(), ": folders are nested more than ", deepest, " deep; does a link lead back up?");
    }
    std::error_code error;
    std::vector<fs::directory_entry> entries;
    for (fs::directory_iterator each(folder, error); !error && each != fs::end(each); each.increment(error)) {
      entries.push_back(*each);
    }
    if (error) throw InputError(folder.string(), ": cannot read the folder: ", error.message());
    std::ranges::sort(entries, {}, [](const auto& entry) -> const std::string& { return entry.path().native(); });
    for (const fs::directory_entry& entry : entries) consider(entry, depth);
  }

  void consider(const fs::directory_entry& entry, int depth) {
    const fs::path& path = entry.path();
    std::error_code ignored;
    if (path.filename().native().starts_with('.')) {
      skipped["hidden"].push_back(path);
    } else if (entry.is_directory(ignored)) {
      const size_t before = images.size();
      visit(path, depth + 1);
      if (depth == 0 && images.size() == before) skipped["folders with no images"].push_back(path);
    } else if (is_image(entry)) {
      (in_classes && depth == 0 ? skipped["in no class's folder"] : images).push_back(path);
    } else {
      skipped["not JPEG, PNG or WebP"].push_back(path);
    }
  }

  static bool is_image(const fs::directory_entry& entry) {
    std::error_code ignored;
    if (entry.is_other(ignored)) return false;  // Opening a pipe would wait for ever.
    return is_named_as_image(entry.path()) || has_image_signature(entry.path());
  }
};

std::string top_folder(const fs::path& file, const fs::path& folder) {
  return *file.lexically_relative(folder).begin();
}

enum class SplitRole { train, validation, test };

// Whole names, as "bullet_train" and "test_tube" are classes.
std::optional<SplitRole> split_role(const std::string& folder_name) {
  constexpr auto words = std::to_array<std::pair<const char*, SplitRole>>({{"train", SplitRole::train},
                                                                           {"training", SplitRole::train},
                                                                           {"val", SplitRole::validation},
                                                                           {"valid", SplitRole::validation},
                                                                           {"validation", SplitRole::validation},
                                                                           {"test", SplitRole::test},
                                                                           {"testing", SplitRole::test}});
  std::string name = lower_case_name(folder_name);
  std::erase_if(name, [](char letter) { return letter == '_' || letter == '-' || letter == ' '; });
  for (const auto& [word, role] : words) {
    for (const char* ending : {"", "set", "data", "images"}) {
      if (name == std::string(word) + ending) return role;
    }
  }
  return std::nullopt;
}

// The images that lie in the folders of a split, without those that lie in the split itself.
ImageList images_of_split(const ImageList& all, const std::string& name) {
  ImageList split{all.folder / name};
  for (const fs::path& file : all.files) {
    const fs::path inner = file.lexically_relative(all.folder);
    if (*inner.begin() == name && inner.parent_path() != name) split.files.push_back(file);
  }
  return split;
}

}  // namespace

std::vector<std::string> ImageList::classes() const {
  std::vector<std::string> names;
  for (const fs::path& file : files) {
    std::string name = top_folder(file, folder);
    if (names.empty() || names.back() != name) names.push_back(std::move(name));
  }
  return names;
}

std::vector<int64_t> ImageList::labels(const std::vector<std::string>& known) const {
  std::vector<int64_t> result;
  result.reserve(files.size());
  auto found = known.end();
  for (const fs::path& file : files) {
    const std::string name = top_folder(file, folder);
    if (found == known.end() || *found != name) found = std::ranges::find(known, name);
    if (found == known.end()) {
      throw InputError((folder / name).string(), ": the training data has no such class; ", suggest(name, known));
    }
    result.push_back(found - known.begin());
  }
  return result;
}

ImageList list_images(const fs::path& folder, bool in_classes) {
  ImageWalk walk{in_classes};
  walk.visit(folder, 0);
  ImageList list{folder, std::move(walk.images)};
  for (const auto& [reason, paths] : walk.skipped) {
    list.notes.push_back(c10::str("skipped as ", reason, ": ", paths.front().string(),
                                  paths.size() > 1 ? " and " + with_commas(std::ssize(paths) - 1) + " more" : ""));
  }
  if (list.files.empty()) {
    throw InputError(folder.string(), ": there are no JPEG, PNG or WebP images",
                     in_classes ? " in a folder per class" : "", list.notes.empty() ? "" : "; ",
                     join(list.notes, "; "));
  }
  return list;
}

ImageSplits image_splits(ImageList all) {
  constexpr const char* remedy = "; if these folders are classes, set split_folders to false";
  const std::vector<std::string> names = all.classes();
  std::map<SplitRole, std::vector<std::string>> named;
  std::vector<std::string> notes;
  for (const std::string& name : names) {
    if (const auto role = split_role(name)) {
      named[*role].push_back(name);
    } else {
      notes.push_back("skipped as no split: " + (all.folder / name).string());
    }
  }
  if (!named.contains(SplitRole::train) || named.size() < 2) return {std::move(all)};
  for (const auto& [role, twins] : named) {
    if (twins.size() > 1)
      throw InputError(all.folder.string(), ": ", join(twins, " and "),
                       " name the same split, so give the path of each split", remedy);
  }
  const std::string& training = named[SplitRole::train].front();
  if (images_of_split(all, training).files.empty())
    throw InputError((all.folder / training).string(), ": this training split has no folder per class", remedy);

  ImageSplits splits{list_images(all.folder / training, /*in_classes=*/true)};
  const std::vector<std::string> classes = splits.train.classes();
  const auto labelled = [&](SplitRole role) -> std::optional<fs::path> {
    if (!named.contains(role)) return std::nullopt;
    const ImageList split = images_of_split(all, named[role].front());
    const std::vector<std::string> own = split.classes();
    // Unlabelled images are often put in one folder, such as "unknown", since other tools need a class.
    if (own.size() > 1 || (own.size() == 1 && std::ranges::count(classes, own[0]) > 0)) return split.folder;
    notes.push_back("skipped as unlabelled: " + split.folder.string());
    return std::nullopt;
  };
  splits.validation = labelled(SplitRole::validation);
  splits.test = labelled(SplitRole::test);
  splits.train.notes.insert(splits.train.notes.begin(), "the training images are in " + splits.train.folder.string());
  splits.train.notes.insert(splits.train.notes.end(), notes.begin(), notes.end());
  return splits;
}

}  // namespace kindling::detail

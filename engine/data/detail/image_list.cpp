#include <kindling/engine/data/detail/image_list.hpp>

#include <algorithm>
#include <map>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/io/detail/image_file.hpp>

namespace kindling::detail {
namespace {

namespace fs = std::filesystem;

// A file with such a name counts whatever is in it, so that a broken image is named and not passed over.
bool is_named_as_image(const fs::path& file) {
  std::string extension = file.extension();
  for (char& letter : extension) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter;
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png";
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
      skipped["neither JPEG nor PNG"].push_back(path);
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
    throw InputError(folder.string(), ": there are no JPEG or PNG images", in_classes ? " in a folder per class" : "",
                     list.notes.empty() ? "" : "; ", join(list.notes, "; "));
  }
  return list;
}

}  // namespace kindling::detail

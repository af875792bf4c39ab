#include <kindling/engine/data/shards.hpp>

#include <algorithm>
#include <charconv>
#include <locale>
#include <span>

#include <c10/util/ScopeExit.h>
#include <glob.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/shard_list.hpp>

namespace kindling {
namespace {

namespace fs = std::filesystem;
using ShardPaths = std::vector<fs::path>;

bool has_wildcard(const fs::path& path) { return path.native().find_first_of("*?[") != std::string::npos; }

// A file may have such a letter in its name.
bool is_glob(const fs::path& path) {
  std::error_code ignored;
  return has_wildcard(path) && !fs::exists(path, ignored);
}

// What Spark and Hugging Face put beside the data. Spark also writes an empty file for a part with no rows.
bool is_beside_data(const fs::path& path) {
  const std::string name = path.filename();
  const std::string stem = name.substr(0, name.find_first_of(".-"));
  std::error_code not_a_file;
  return name.starts_with('.') || (name.starts_with('_') && name.find('=') == std::string::npos) || stem == "README" ||
         stem == "LICENSE" || name.starts_with("dataset_info") || fs::file_size(path, not_a_file) == 0;
}

void add_files_in(const fs::path& folder, ShardPaths& files) try {
  for (fs::recursive_directory_iterator each(folder, fs::directory_options::follow_directory_symlink), end; each != end;
       ++each) {
    if (is_beside_data(*each)) {
      each.disable_recursion_pending();
    } else if (!each->is_directory() && !each->is_other()) {
      files.push_back(*each);
    }
  }
} catch (const fs::filesystem_error& error) {
  throw InputError(folder.string(), ": cannot read the folder: ", error.code().message());
}

// Whether one of these is a word in the path, as in "train-00000.csv", "split=train/0.csv" or "houses_Train.csv".
bool is_named_as_split(const fs::path& relative, std::initializer_list<std::string_view> splits) {
  std::string words = ' ' + relative.native() + ' ';
  for (char& letter : words)
    letter = std::isalpha(letter, std::locale::classic()) ? std::tolower(letter, std::locale::classic()) : ' ';
  return std::ranges::any_of(splits,
                             [&](auto split) { return words.find(c10::str(' ', split, ' ')) != std::string::npos; });
}

ShardPaths files_of_folder(const fs::path& folder) {
  ShardPaths files;
  add_files_in(folder, files);
  if (files.empty()) throw InputError(folder.string(), ": this folder has no files of data");
  std::ranges::sort(files);
  const auto name = [&](const fs::path& file) { return file.lexically_relative(folder); };
  const auto refuse = [&](const fs::path& one, const fs::path& other, const char* cause) {
    throw InputError(folder.string(), ": ", name(one).string(), " and ", name(other).string(), cause,
                     "; name the shards with a glob, such as ", (one.parent_path() / "").string(),
                     one.stem().string().substr(0, one.stem().string().find_first_of("-.0123456789")), '*',
                     one.extension().string());
  };
  const auto kind = [](const fs::path& file) { return (file.extension() == ".gz" ? file.stem() : file).extension(); };
  const auto is_numbered = [&](const fs::path& file) {
    return kind(file).native().find_first_not_of(".0123456789") == std::string::npos;
  };
  for (const fs::path& file : files) {
    if (kind(file) != kind(files.front()) && !(is_numbered(file) && is_numbered(files.front())))
      refuse(files.front(), file, " are different kinds of file");
  }
  const auto find_split = [&](std::initializer_list<std::string_view> splits) {
    return std::ranges::find_if(files, [&](const fs::path& file) { return is_named_as_split(name(file), splits); });
  };
  const auto training = find_split({"train", "training"});
  const auto held_out = find_split({"test", "validation", "valid", "val", "dev", "eval"});
  if (training != files.end() && held_out != files.end() && training != held_out)
    refuse(*training, *held_out, " seem to be of different splits");
  return files;
}

// The folders that exist are taken as they are, whatever letters they have.
fs::path folder_above_glob(fs::path pattern) {
  while (is_glob(pattern)) pattern = pattern.parent_path();
  return pattern;
}

ShardPaths files_of_glob(const fs::path& pattern) {
  const fs::path folder = folder_above_glob(pattern);
  std::string escaped;
  for (const char letter : folder.native()) escaped.append(letter == '/' ? "" : "\\").push_back(letter);
  escaped += pattern.native().substr(folder.native().size());
  glob_t found{};
  const auto release = c10::make_scope_exit([&] { globfree(&found); });
  glob(escaped.c_str(), GLOB_NOSORT, nullptr, &found);  // NOLINT(concurrency-mt-unsafe): only for "~".
  ShardPaths files;
  for (const fs::path match : std::span(found.gl_pathv, found.gl_pathc)) {
    if (is_beside_data(match)) continue;
    fs::is_directory(match) ? add_files_in(match, files) : files.push_back(match);
  }
  if (files.empty()) throw InputError(pattern.string(), ": no file matches this glob");
  return files;
}

fs::path shared_folder(const fs::path& one, const fs::path& other) {
  fs::path shared;
  for (auto a = one.begin(), b = other.begin(); a != one.end() && b != other.end() && *a == *b; ++a, ++b) shared /= *a;
  return shared;
}

// Hive writes such letters as "/" and ":" as in a URL.
std::string without_percent_escapes(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view digits = text.substr(i + 1, 2);
    uint8_t code = 0;
    const bool is_escape =
        text[i] == '%' && digits.size() == 2 && std::from_chars(&digits[0], &digits[1] + 1, code, 16).ptr > &digits[1];
    plain += is_escape ? static_cast<char>(code) : text[i];
    i += is_escape ? 2 : 0;
  }
  return plain;
}

// The names and the values, from the outermost folder on.
std::vector<std::pair<std::string, std::string>> partitions_of(const fs::path& file) {
  std::vector<std::pair<std::string, std::string>> found;
  for (const fs::path& folder : file.parent_path()) {
    const std::string_view name = folder.native();
    if (const size_t equals = name.find('='); equals != std::string_view::npos && equals > 0)
      found.emplace_back(without_percent_escapes(name.substr(0, equals)),
                         without_percent_escapes(name.substr(equals + 1)));
  }
  return found;
}

}  // namespace

Shards::Shards(std::vector<fs::path> paths) : paths_(std::move(paths)) { std::erase(paths_, fs::path()); }

std::string Shards::string() const {
  if (paths_.size() < 2) return empty() ? "" : paths_.front().string();
  return c10::str(paths_.front().string(), " and ", paths_.size() - 1, " more");
}

namespace detail {

ShardList::ShardList(const Shards& shards) : shards_(shards) {
  if (shards.empty()) throw InputError("no file is named");
  for (const fs::path& path : shards.paths()) {
    std::error_code shows_when_opened;
    const bool is_folder = fs::is_directory(path, shows_when_opened);
    const ShardPaths files =
        is_folder ? files_of_folder(path) : (is_glob(path) ? files_of_glob(path) : ShardPaths{path});
    const fs::path folder = is_folder ? path : folder_above_glob(path.parent_path());
    root_ = files_.empty() ? folder : shared_folder(root_, folder);
    files_.insert(files_.end(), files.begin(), files.end());
  }
  std::ranges::sort(files_, {}, &fs::path::native);
  if (const auto twice = std::ranges::adjacent_find(files_); twice != files_.end())
    throw InputError(twice->string(), " is named twice");
}

std::string ShardList::name_of(size_t shard) const {
  return root_.empty() ? files_.at(shard) : files_.at(shard).lexically_relative(root_);
}

std::vector<std::string> ShardList::partition_columns() const {
  std::vector<std::string> columns;
  for (size_t shard = 0; shard < files_.size(); ++shard) {
    for (const auto& [column, value] : partitions_of(name_of(shard))) {
      if (std::ranges::count(columns, column) == 0) columns.push_back(column);
    }
  }
  return columns;
}

std::optional<std::string> ShardList::partition_value(size_t shard, std::string_view column) const {
  std::optional<std::string> innermost;
  for (const auto& [name, value] : partitions_of(files_.at(shard))) {
    if (name == column) innermost = value == "__HIVE_DEFAULT_PARTITION__" ? "" : value;
  }
  return innermost;
}

std::string ShardList::place(int64_t line, std::string_view unit) const {
  const auto shard = static_cast<size_t>(line >> line_bits);
  return c10::str(is_one_file() ? "" : name_of(shard) + ", ", unit, ' ', line - line_in(shard, 0));
}

bool has_pipe(const Shards& shards) {
  std::error_code ignored;
  return std::ranges::any_of(shards.paths(), [&](const fs::path& path) { return fs::is_other(path, ignored); });
}

}  // namespace detail
}  // namespace kindling

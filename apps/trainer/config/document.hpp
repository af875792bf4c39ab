#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

namespace kindling::trainer::detail {

using Json = nlohmann::ordered_json;

/// A config's JSON, and where each of its keys came from. Keys are dotted, with list positions as numbers:
/// "handlers.0.type".
class Document {
 public:
  /// The empty config.
  Document() = default;
  /// Reads a file of at most 1 MB and 32 levels. Comments are allowed, and a repeated key is an error.
  explicit Document(const std::filesystem::path& path);

  /// A config that no file has. Messages name `origin`.
  Document(Json root, std::filesystem::path origin) : path_(std::move(origin)), root_(std::move(root)) {}

  /// Applies one `KEY=VALUE` of the command line.
  void set(const std::string& assignment);
  /// Gives a key a value, as if the file had it.
  void assign(const std::string& key, Json value);
  /// Adds the keys of `defaults` that are absent. A part of another type than its default's stays as it is.
  void fill_in(const Json& defaults);
  /// The same config without its other top-level keys.
  [[nodiscard]] Document only(const std::string& key) const;

  [[nodiscard]] const Json& root() const noexcept { return root_; }
  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  /// What `set` has been given.
  [[nodiscard]] const std::vector<std::string>& assignments() const noexcept { return assignments_; }
  /// Null if the key is absent.
  [[nodiscard]] Json value(std::string key) const;
  /// The start of a message about that key: `config.json:4: train.epochs` or `--set train.epochs`.
  [[nodiscard]] std::string place(const std::string& key) const;
  /// A path given under that key, made absolute: from the file's folder, or for `--set` from the working directory.
  [[nodiscard]] std::filesystem::path resolve(const std::string& key, const std::string& path) const;

 private:
  /// The value of that key, which is made if it is absent. `on_new` gets each key on the way that was.
  Json& reach(const std::string& key, const std::function<void(const std::string&)>& on_new);
  [[nodiscard]] bool is_overridden(std::string key) const;

  std::filesystem::path path_;
  Json root_ = Json::object();
  std::map<std::string, int> lines_;
  std::set<std::string> overridden_;
  std::vector<std::string> assignments_;
};

/// `parent.child`, or `child` at the top.
std::string dotted(const std::string& parent, const std::string& child);

/// Each value that is neither an object nor null, under its dotted key. The values are as `plain_text` gives them.
std::map<std::string, std::string> flattened(const Json& object, const std::string& parent = {});
/// The files and folders that a part of a resolved config names, at any depth.
std::vector<std::string> absolute_paths_in(const Json& value);

/// The same as `to_text`, but a string has no quotes.
std::string plain_text(const Json& value);

/// JSON as text. Bytes that are not UTF-8, as a path may hold, are replaced.
std::string to_text(const Json& value, int indent = -1);

}  // namespace kindling::trainer::detail

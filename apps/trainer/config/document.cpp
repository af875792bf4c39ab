#include <kindling/apps/trainer/config/document.hpp>

#include <algorithm>
#include <charconv>
#include <sstream>

#include <kindling/engine/io/detail/environment.hpp>
#include <kindling/engine/io/detail/input_file.hpp>
#include <kindling/engine/io/detail/text.hpp>

namespace kindling::trainer::detail {
namespace {

constexpr size_t most_config_bytes = 1'000'000;
constexpr size_t most_levels = 32;
constexpr size_t most_entries = 1000;

std::string parent_of(const std::string& key) {
  const size_t dot = key.rfind('.');
  return dot == std::string::npos ? "" : key.substr(0, dot);
}

// Parses JSON, noting the line of each key and refusing repeated ones. nlohmann_json does neither.
class Parser {
 public:
  Parser(std::string text, std::string origin) : text_(std::move(text)), origin_(std::move(origin)), stream_(text_) {}

  Json parse() {
    try {
      return Json::parse(
          stream_, [this](int /*depth*/, Json::parse_event_t event, Json& parsed) { return see(event, parsed); },
          /*allow_exceptions=*/true, /*ignore_comments=*/true);
    } catch (const Json::exception& error) {
      fail("this is not valid JSON: ", explain(error.what()));
    }
  }

  std::map<std::string, int> lines;

 private:
  struct Level {
    std::string key;
    bool is_list;
    size_t entries = 0;
    std::map<std::string, int> seen{};
  };

  // Up to the last character read that is not blank, since the parser reads one past a number.
  std::string_view consumed() {
    const auto offset = static_cast<size_t>(stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    const std::string_view read = std::string_view(text_).substr(0, offset);
    return read.substr(0, read.find_last_not_of(" \t\r\n") + 1);
  }

  int line() {
    const std::string_view read = consumed();
    for (; counted_ < read.size(); ++counted_) line_ += read[counted_] == '\n' ? 1 : 0;
    return line_;
  }

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) {
    throw InputError(origin_, ':', line(), ": ", parts...);
  }

  std::string explain(std::string message) {
    const std::string_view read = consumed();
    const std::string_view before = read.substr(0, read.find_last_not_of(" \t\r\n", read.size() - 2) + 1);
    if (text_.find_first_not_of(" \t\r\n") == std::string::npos) return "it is empty";
    if ((read.ends_with('}') || read.ends_with(']')) && before.ends_with(',')) {
      return c10::str("there is a comma before the closing '", read.back(), "'");
    }
    if (read.ends_with('\'') || read.ends_with('\xe2')) return "text must be in straight double quotes";
    if (message.find("after backslash") != std::string::npos) return "write a path with / in place of each backslash";
    const size_t dash = message.find(" - ");
    message.erase(0, dash != std::string::npos ? dash + 3 : message.find("] ") + 2);
    if (const size_t echo = message.find("; last read"); echo != std::string::npos) {
      message.resize(echo);
      if (message == "invalid literal")
        message =
            c10::str("unexpected text; names and strings need double quotes, and the words are true, false and null");
    }
    return message;
  }

  bool see(Json::parse_event_t event, const Json& parsed) {
    using enum Json::parse_event_t;
    if (event == object_end || event == array_end) {
      levels_.pop_back();
      return true;
    }
    if (!levels_.empty() && (event == key || levels_.back().is_list)) {
      Level& level = levels_.back();
      const std::string name = level.is_list ? std::to_string(level.entries) : parsed.get<std::string>();
      if (++level.entries > most_entries) fail("there are more than ", most_entries, " entries in one list or object");
      if (name.size() > 200) fail("a key is longer than 200 characters");
      key_ = dotted(level.key, name);
      if (const auto [first, is_new] = level.seen.emplace(name, line()); !is_new) {
        fail(key_, ": this key is repeated; it is also on line ", first->second);
      }
      lines[key_] = line();
    }
    if (event == object_start || event == array_start) {
      if (levels_.size() == most_levels) fail("it is nested more than ", most_levels, " levels deep");
      levels_.push_back({key_, event == array_start});
    }
    return true;
  }

  std::string text_;
  std::string origin_;
  std::istringstream stream_;
  std::vector<Level> levels_;
  std::string key_;
  size_t counted_ = 0;
  int line_ = 1;
};

// Old Macs end lines with a lone CR, and text pasted from a web page may be indented with no-break spaces.
std::string with_plain_blanks(std::string_view text) {
  std::string plain;
  bool in_indent = true;
  for (size_t i = 0; i < text.size(); ++i) {
    if (in_indent && text.substr(i).starts_with("\xc2\xa0")) {
      ++i;
      continue;
    }
    if (text.substr(i).starts_with("\r\n")) continue;
    plain += text[i] == '\r' ? '\n' : text[i];
    in_indent = plain.back() == '\n' || (in_indent && (text[i] == ' ' || text[i] == '\t'));
  }
  return plain;
}

Json value_of(const std::string& text, const std::string& origin) {
  // What starts like a list or an object is meant as JSON, so its faults are worth reporting.
  if (text.starts_with('{') || text.starts_with('[')) return Parser(text, origin).parse();
  Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return value.is_discarded() ? Json(text) : value;
}

void fill_in_keys(Json& given, const Json& defaults) {
  if (!defaults.is_object()) return;
  if (given.is_string() && given == defaults.value("type", Json())) given = Json::object();
  if (!given.is_object() || (given.contains("type") && given["type"] != defaults.value("type", Json()))) return;
  for (const auto& [key, value] : defaults.items()) {
    if (!given.emplace(key, Json(value)).second) fill_in_keys(given[key], value);
  }
}

}  // namespace

std::string dotted(const std::string& parent, const std::string& child) {
  return parent.empty() ? child : parent + '.' + child;
}

std::string to_text(const Json& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::string plain_text(const Json& value) { return value.is_string() ? value.get<std::string>() : to_text(value); }

std::map<std::string, std::string> flattened(const Json& object, const std::string& parent) {
  std::map<std::string, std::string> values;
  for (const auto& [name, value] : object.items()) {
    if (value.is_object()) {
      values.merge(flattened(value, dotted(parent, name)));
    } else if (!value.is_null()) {
      values[dotted(parent, name)] = plain_text(value);
    }
  }
  return values;
}

std::vector<std::string> absolute_paths_in(const Json& value) {
  if (value.is_string() && value.get<std::string>().starts_with('/')) return {value.get<std::string>()};
  std::vector<std::string> paths;
  for (const Json& member : value.is_structured() ? value : Json::array())
    std::ranges::move(absolute_paths_in(member), std::back_inserter(paths));
  return paths;
}

Document::Document(const std::filesystem::path& path) : path_(path) {
  if (const auto ending = path.extension(); ending == ".csv" || ending == ".xlsx" || ending == ".parquet") {
    throw InputError(path.string(), " is a table, but the command takes a config, a text file such as ",
                     R"({"data": {"type": "csv", "path": "table.csv", "target": "COLUMN"}, "model": "tabular"})");
  }
  const std::string bytes = kindling::detail::InputFile(path).read_rest(most_config_bytes);
  Parser parser(with_plain_blanks(kindling::detail::unicode_text(bytes, path.string())), path.string());
  root_ = parser.parse();
  lines_ = std::move(parser.lines);
  if (!root_.is_object())
    throw InputError(path.string(), ": a config is a JSON object, {...}, not a ", root_.type_name());
}

Json& Document::reach(const std::string& key, const std::function<void(const std::string&)>& on_new) {
  if (std::ranges::count(key, '.') >= static_cast<int64_t>(most_levels)) throw InputError(key, ": the key is too deep");
  Json* node = &root_;
  std::string reached;
  std::istringstream names(key + '.');
  for (std::string name; std::getline(names, name, '.');) {
    if (name.empty()) throw InputError(key, ": the key has an empty part");
    if (node->is_string()) *node = {{"type", *node}};  // The long form of "adam".
    if (node->is_array()) {
      size_t index = 0;
      const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), index);
      if (error != std::errc() || end != name.data() + name.size() || index > node->size())
        throw InputError(key, ": ", reached, " is a list, so \"", name, "\" should be a position from 0 to ",
                         node->size());
      node = &(*node)[index];
    } else {
      if (!node->is_object()) *node = Json::object();
      node = &(*node)[name];
    }
    reached = dotted(reached, name);
    if (node->is_null()) on_new(reached);
  }
  return *node;
}

void Document::set(const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos) throw InputError("--set ", assignment, ": expected KEY=VALUE, as in train.epochs=3");
  const std::string key = assignment.substr(0, equals);
  Json value = value_of(assignment.substr(equals + 1), "--set " + key);
  try {
    reach(key, [this](const std::string& made) { overridden_.insert(made); }) = std::move(value);
  } catch (const InputError& error) {
    throw InputError("--set ", error.what());
  }
  overridden_.insert(key);
  assignments_.push_back(assignment);
}

void Document::assign(const std::string& key, Json value) {
  reach(key, [](const std::string& /*made*/) {}) = std::move(value);
}

void Document::fill_in(const Json& defaults) { fill_in_keys(root_, defaults); }

Json Document::value(std::string key) const {
  std::ranges::replace(key, '.', '/');
  const Json::json_pointer pointer('/' + key);
  return root_.contains(pointer) ? root_[pointer] : Json();
}

Document Document::only(const std::string& key) const {
  Document part = *this;
  part.root_ = root_.contains(key) ? Json{{key, root_[key]}} : Json::object();
  return part;
}

bool Document::is_overridden(std::string key) const {
  for (; !key.empty(); key = parent_of(key)) {
    if (overridden_.contains(key)) return true;
  }
  return false;
}

std::string Document::place(const std::string& key) const {
  if (is_overridden(key)) return "--set " + key;
  std::string known = key;
  while (!known.empty() && !lines_.contains(known)) known = parent_of(known);
  return c10::str(path_.string(), known.empty() ? "" : c10::str(':', lines_.at(known)), key.empty() ? "" : ": ", key);
}

std::filesystem::path Document::resolve(const std::string& key, const std::string& path) const {
  const auto home = kindling::detail::environment_variable("HOME");
  if (path.starts_with("~/") && home) return std::filesystem::path(*home) / path.substr(2);
  const auto whole =
      std::filesystem::absolute(is_overridden(key) ? std::filesystem::path(path) : path_.parent_path() / path);
  // Not lexically: a ".." after a link leads elsewhere than it looks.
  std::error_code error;
  const auto folder = std::filesystem::weakly_canonical(whole.parent_path(), error);
  return error ? whole : folder / whole.filename();
}

}  // namespace kindling::trainer::detail

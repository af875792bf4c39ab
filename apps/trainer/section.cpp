#include <kindling/apps/trainer/section.hpp>

#include <algorithm>
#include <cmath>

#include <kindling/apps/trainer/config/document.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>

namespace kindling::trainer {
namespace {

using detail::dotted;
using detail::Json;
using kindling::detail::suggest;
using PathsByName = std::map<std::string, Shards>;
using PathOrPaths = std::variant<Shards, PathsByName>;

// Whole bounds are written without a fraction, in messages and in the schema.
Json plain_number(double value) { return value == std::floor(value) ? Json(static_cast<int64_t>(value)) : Json(value); }

Json any_of(std::initializer_list<Json> schemas) {
  Json all = Json::array();
  for (const Json& schema : schemas) {
    for (const Json& each : schema.value("anyOf", Json::array({schema}))) all.push_back(each);
  }
  return {{"anyOf", all}};
}

template <class T>
Json schema_of(const Rule& rule) {
  if constexpr (std::same_as<T, Shards>) {
    return any_of({schema_of<std::filesystem::path>(rule), schema_of<std::vector<std::filesystem::path>>(rule)});
  } else if constexpr (requires { typename T::mapped_type; }) {
    return {{"type", "object"}, {"additionalProperties", schema_of<typename T::mapped_type>(rule)}};
  } else if constexpr (requires { typename T::allocator_type; } && !std::same_as<T, std::string>) {
    Json schema{{"type", "array"}, {"items", schema_of<typename T::value_type>(rule)}};
    if (rule.length) schema["minItems"] = schema["maxItems"] = *rule.length;
    return schema;
  } else if constexpr (std::same_as<T, bool>) {
    return {{"type", "boolean"}};
  } else if constexpr (std::is_arithmetic_v<T>) {
    Json schema{{"type", std::integral<T> ? "integer" : "number"}};
    if (rule.at_least) schema["minimum"] = plain_number(*rule.at_least);
    if (rule.above) schema["exclusiveMinimum"] = plain_number(*rule.above);
    if (rule.at_most) schema["maximum"] = plain_number(*rule.at_most);
    if (rule.below) schema["exclusiveMaximum"] = plain_number(*rule.below);
    return schema;
  } else {
    Json schema{{"type", "string"}};
    if (!rule.choices.empty()) schema["enum"] = rule.choices;
    if (std::same_as<T, std::filesystem::path>) schema["minLength"] = 1;
    return schema;
  }
}

Json null_schema() { return {{"type", "null"}}; }

std::string shown(const Json& value) {
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  const std::string text = detail::to_text(value);
  return (value.is_string() ? "the text " : "") + (text.size() > 60 ? text.substr(0, 60) + "..." : text);
}

// Returns what a number should have been, or nothing if it is within the schema's bounds.
std::string broken_bound(double value, const Json& schema) {
  const auto bound = [&](const char* key) { return schema.value(key, std::nan("")); };
  if (value < bound("minimum")) return "at least " + schema["minimum"].dump();
  if (value <= bound("exclusiveMinimum")) return "above " + schema["exclusiveMinimum"].dump();
  if (value > bound("maximum")) return "at most " + schema["maximum"].dump();
  if (value >= bound("exclusiveMaximum")) return "below " + schema["exclusiveMaximum"].dump();
  return {};
}

// 1e4 is as good a count as 10000.
bool is_whole(const Json& value) {
  if (value.is_number_unsigned()) return value.get<uint64_t>() <= std::numeric_limits<int64_t>::max();
  if (!value.is_number_float()) return value.is_number();
  return std::abs(value.get<double>()) < 0x1p53 && value.get<double>() == std::floor(value.get<double>());
}

}  // namespace

struct Section::Node {
  const detail::Document& document;
  /// Whether this is the run that learns the keys.
  bool describing;
  std::string path;
  const Json& given;
  Json resolved = Json::object();
  Json properties = Json::object();
  std::vector<std::string> required{};

  template <class... Parts>
  [[noreturn]] void fail(const std::string& key, const Parts&... parts) const {
    throw InputError(document.place(key.empty() ? path : dotted(path, key)), ": ", parts...);
  }

  // Records a key's schema, and returns its value if it is given.
  const Json* declare(const std::string& key, const std::string& summary, const Json& schema, const Json* fallback) {
    Json& entry = properties[key] = {{"description", summary}};
    entry.update(schema);
    if (fallback != nullptr) entry["default"] = resolved[key] = *fallback;
    return given.contains(key) ? &given[key] : nullptr;
  }

  void check(const std::string& key, const Json& value, const Json& schema) const {
    const auto expect = [&](bool holds, const std::string& what) {
      if (!holds) fail(key, "expected ", what, ", but got ", shown(value));
    };
    const std::string type = schema["type"];
    if (type == "array") {
      expect(value.is_array(), "a list");
      if (value.size() != schema.value("minItems", value.size())) {
        fail(key, "expected a list of ", schema["minItems"].dump(), ", but got one of ", value.size());
      }
      for (size_t i = 0; i < value.size(); ++i) check(dotted(key, std::to_string(i)), value[i], schema["items"]);
    } else if (type == "object") {
      expect(value.is_object(), "an object, {...}");
      for (const auto& item : value.items())
        check(dotted(key, item.key()), item.value(), schema["additionalProperties"]);
    } else if (type == "boolean") {
      expect(value.is_boolean(), "true or false");
    } else if (type == "string") {
      expect(value.is_string(), "text");
      expect(!schema.contains("minLength") || !value.get<std::string>().empty(), "a path");
      if (schema.contains("enum") && std::ranges::count(schema["enum"], value) == 0) {
        fail(key, shown(value), " is not a choice; ", suggest(value.get<std::string>(), schema["enum"]));
      }
    } else {
      expect(type == "integer" ? is_whole(value) : value.is_number(),
             type == "integer" ? "a whole number" : "a number");
      const std::string bound = broken_bound(value, schema);
      expect(bound.empty(), "a value " + bound);
    }
  }

  template <class T>
  T take(const std::string& key, const Json& value, const Rule& rule) {
    if constexpr (std::same_as<T, Shards>) {
      return take_shards(key, value, resolved[key]);
    } else if constexpr (std::same_as<T, std::filesystem::path>) {
      return take_path(key, value, resolved[key]);
    } else {
      check(key, value, schema_of<T>(rule));
      resolved[key] = value.get<T>();
      return value.get<T>();
    }
  }

  std::filesystem::path take_path(const std::string& key, const Json& value, Json& settled) const {
    check(key, value, schema_of<std::filesystem::path>({}));
    std::filesystem::path whole = document.resolve(dotted(path, key), value);
    settled = whole.string();
    return whole;
  }

  Shards take_shards(const std::string& key, const Json& value, Json& settled) const {
    if (!value.is_array()) return take_path(key, value, settled);
    if (value.empty()) fail(key, "expected a path, or a list of them, but the list is empty");
    settled = Json::array();
    std::vector<std::filesystem::path> paths;
    paths.reserve(value.size());
    for (size_t i = 0; i < value.size(); ++i)
      paths.push_back(take_path(dotted(key, std::to_string(i)), value[i], settled[i]));
    return paths;
  }

  // Reads `value` as the section under `key`. Returns it resolved, or when describing its schema.
  [[nodiscard]] Json child(const std::string& key, const Json& value, const Reader& reader) const {
    if (!value.is_object()) fail(key, "expected an object, {...}, but got ", shown(value));
    return Node{document, describing, dotted(path, key), value}.run(reader);
  }

  Json run(const Reader& reader) {
    Section section(*this);
    reader(section);
    if (describing) {
      Json schema{{"type", "object"}, {"properties", properties}, {"additionalProperties", false}};
      if (!required.empty()) schema["required"] = required;
      return schema;
    }
    // A misspelt key explains a missing one, so it is reported first.
    std::vector<std::string> known;
    for (const auto& item : properties.items()) known.push_back(item.key());
    for (const auto& item : given.items()) {
      if (!properties.contains(item.key())) fail(item.key(), "unknown key; ", suggest(item.key(), known));
    }
    for (const std::string& key : required) {
      if (!given.contains(key))
        fail("", "the key \"", key, "\" is missing: ", properties[key]["description"].get<std::string>());
    }
    return resolved;
  }

  [[nodiscard]] Json typed_child(const std::string& key, const Json& value, const PartOptions& options,
                                 const TypeReader& reader) const {
    Json object = value.is_string() ? Json{{"type", value}} : value;
    const auto names = kindling::detail::names_of(options.types);
    if (!object.is_object()) fail(key, "expected a name, or an object with a \"type\", but got ", shown(value));
    if (!object.contains("type")) {
      for (const auto& item : object.items()) {
        if (const auto hint = suggest(item.key(), {"type"}); hint.ends_with('?'))
          fail(dotted(key, item.key()), "unknown key; ", hint);
      }
      if (options.fallback.size() != 1)
        fail(key, "the key \"type\" is missing; the choices are: ", kindling::detail::join(names));
      object["type"] = options.fallback.front();
    }
    const std::string type_key = value.is_string() ? key : dotted(key, "type");
    check(type_key, object["type"], schema_of<std::string>({}));
    const std::string type = object["type"];
    const PartType* known = kindling::detail::find_named(options.types, type);
    if (known == nullptr) fail(type_key, "unknown type \"", type, "\"; ", suggest(type, names));
    return child(key, object, [&](Section& section) {
      section.required<std::string>("type", known->summary, {.choices = {type}});
      reader(type, section);
    });
  }

  [[nodiscard]] Json schema_of_types(const PartOptions& options, const TypeReader& reader) const {
    if (!describing) return Json::object();
    Json forms = Json::array();
    Json short_forms = Json::array();
    for (const PartType& known : options.types) {
      forms.push_back(typed_child("", known.name, options, reader));
      if (forms.back()["required"].size() == 1) short_forms.push_back(known.name);
      if (options.fallback == std::vector{known.name})
        forms.back()["required"].erase(0);  // The default needs no "type".
    }
    if (!short_forms.empty()) forms.push_back({{"type", "string"}, {"enum", short_forms}});
    return {{"anyOf", forms}};
  }

  [[nodiscard]] Json schema_of_section(const Reader& reader) const {
    return describing ? child("", Json::object(), reader) : Json::object();
  }
};

Json detail::read_root(const Document& document, const Section::Reader& reader) {
  return Section::Node{document, /*describing=*/false, "", document.root()}.run(reader);
}

Json detail::describe_root(const Section::Reader& reader) {
  const detail::Document nothing;
  return Section::Node{nothing, /*describing=*/true, "", nothing.root()}.run(reader);
}

Json detail::open_object(Section& section, const std::string& key, const std::string& summary) {
  const Json none = Json::object();
  const Json* value = section.node_.declare(key, summary, {{"type", "object"}}, &none);
  if (value != nullptr && !value->is_object())
    section.node_.fail(key, "expected an object, {...}, but got ", shown(*value));
  return section.node_.resolved[key] = value != nullptr ? *value : none;
}

std::string Section::place(const std::string& key) const {
  return node_.document.place(key.empty() ? node_.path : dotted(node_.path, key));
}

template <class T>
T Section::get(const std::string& key, const T& fallback, const std::string& summary, const Rule& rule) {
  const Json default_value = fallback;
  const Json* value = node_.declare(key, summary, schema_of<T>(rule), &default_value);
  return value != nullptr ? node_.take<T>(key, *value, rule) : fallback;
}

template <class T>
T Section::required(const std::string& key, const std::string& summary, const Rule& rule) {
  node_.required.push_back(key);
  const Json* value = node_.declare(key, summary, schema_of<T>(rule), nullptr);
  return value != nullptr ? node_.take<T>(key, *value, rule) : T();
}

template <class T>
std::optional<T> Section::optional(const std::string& key, const std::string& summary, const Rule& rule) {
  const Json null;
  const Json* value = node_.declare(key, summary, any_of({schema_of<T>(rule), null_schema()}), &null);
  if (value == nullptr || value->is_null()) return std::nullopt;
  return node_.take<T>(key, *value, rule);
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define KINDLING_CONFIG_VALUE(T)                                                          \
  template T Section::get(const std::string&, const T&, const std::string&, const Rule&); \
  template T Section::required(const std::string&, const std::string&, const Rule&);      \
  template std::optional<T> Section::optional(const std::string&, const std::string&, const Rule&)
// NOLINTEND(bugprone-macro-parentheses)
KINDLING_CONFIG_VALUE(bool);
KINDLING_CONFIG_VALUE(int64_t);
KINDLING_CONFIG_VALUE(double);
KINDLING_CONFIG_VALUE(std::string);
KINDLING_CONFIG_VALUE(std::filesystem::path);
KINDLING_CONFIG_VALUE(std::vector<int64_t>);
KINDLING_CONFIG_VALUE(std::vector<double>);
KINDLING_CONFIG_VALUE(std::vector<std::string>);
using NumbersByName = std::map<std::string, double>;
using TextsByName = std::map<std::string, std::string>;
KINDLING_CONFIG_VALUE(NumbersByName);
KINDLING_CONFIG_VALUE(TextsByName);
#undef KINDLING_CONFIG_VALUE
template Shards Section::required(const std::string&, const std::string&, const Rule&);
template std::optional<Shards> Section::optional(const std::string&, const std::string&, const Rule&);

PathOrPaths Section::paths(const std::string& key, const std::string& summary) {
  node_.required.push_back(key);
  const Json* value = node_.declare(key, summary, any_of({schema_of<Shards>({}), schema_of<PathsByName>({})}), nullptr);
  if (value == nullptr) return {};
  if (!value->is_object() || value->empty()) return node_.take<Shards>(key, *value, {});
  PathsByName files;
  for (const auto& [name, shards] : value->items())
    files[name] = node_.take_shards(dotted(key, name), shards, node_.resolved[key][name]);
  return files;
}

std::vector<std::string> Section::names(const std::string& key, const std::string& summary,
                                        const std::vector<std::string>& fallback) {
  using Names = std::vector<std::string>;
  const Json usual = fallback;
  const Json* value =
      node_.declare(key, summary, any_of({schema_of<std::string>({}), schema_of<Names>({}), null_schema()}), &usual);
  if (value == nullptr || value->is_null()) return fallback;
  return node_.take<Names>(key, value->is_string() ? Json::array({*value}) : *value, {});
}

std::optional<std::string> Section::label(const std::string& key, const std::string& summary) {
  const Json null;
  const Json* value = node_.declare(key, summary, {{"type", {"string", "number", "boolean", "null"}}}, &null);
  if (value == nullptr || value->is_null()) return std::nullopt;
  return node_.take<std::string>(key, value->is_number() || value->is_boolean() ? Json(value->dump()) : *value, {});
}

std::variant<NumbersByName, std::string> Section::choice_or_numbers(const std::string& key, const std::string& summary,
                                                                    const Rule& rule) {
  const Json none = Json::object();
  const Json* value = node_.declare(
      key, summary, any_of({schema_of<std::string>(rule), schema_of<NumbersByName>(rule), null_schema()}), &none);
  if (value == nullptr || value->is_null()) return {};
  if (value->is_string()) return node_.take<std::string>(key, *value, rule);
  return node_.take<NumbersByName>(key, *value, rule);
}

std::optional<int64_t> Section::integer_or_auto(const std::string& key, const std::string& summary, const Rule& rule) {
  const Json automatic = "auto";
  const Json schema = any_of({schema_of<int64_t>(rule), schema_of<std::string>({.choices = {"auto"}})});
  const Json* value = node_.declare(key, summary, schema, &automatic);
  if (value == nullptr || *value == automatic) return std::nullopt;
  if (!value->is_number()) node_.fail(key, "expected a whole number or \"auto\", but got ", shown(*value));
  return node_.take<int64_t>(key, *value, rule);
}

void Section::section(const std::string& key, const std::string& summary, const Reader& reader) {
  const Json* value = node_.declare(key, summary, node_.schema_of_section(reader), nullptr);
  if (!node_.describing) node_.resolved[key] = node_.child(key, value != nullptr ? *value : Json::object(), reader);
}

void Section::sections(const std::string& key, const std::string& summary, const Reader& reader) {
  const Json none = Json::array();
  const Json* list =
      node_.declare(key, summary, {{"type", "array"}, {"items", node_.schema_of_section(reader)}}, &none);
  if (list == nullptr) return;
  if (!list->is_array()) node_.fail(key, "expected a list, but got ", shown(*list));
  for (size_t i = 0; i < list->size(); ++i) {
    node_.resolved[key].push_back(node_.child(dotted(key, std::to_string(i)), (*list)[i], reader));
  }
}

std::optional<double> Section::fraction_or_section(const std::string& key, std::optional<double> fallback,
                                                   const std::string& summary, const Reader& reader) {
  const Rule fraction{.at_least = 0, .below = 1};
  const Json default_value = fallback ? Json(*fallback) : Json();
  const Json schema = any_of({schema_of<double>(fraction), node_.schema_of_section(reader), null_schema()});
  const Json* value = node_.declare(key, summary, schema, &default_value);
  if (value == nullptr) return fallback;
  if (value->is_number()) return node_.take<double>(key, *value, fraction);
  if (!value->is_object() && !value->is_null()) {
    node_.fail(key, "expected a fraction, or an object that names files, but got ", shown(*value));
  }
  node_.resolved[key] = value->is_null() ? Json() : node_.child(key, *value, reader);
  return std::nullopt;
}

void Section::part(const std::string& key, const std::string& summary, const PartOptions& options,
                   const TypeReader& reader) {
  const Json fallback = options.fallback.empty() ? Json() : Json(options.fallback.front());
  Json schema = node_.schema_of_types(options, reader);
  if (options.required) {
    node_.required.push_back(key);
  } else {
    schema["anyOf"].push_back(null_schema());
  }
  const Json* value = node_.declare(key, summary, schema, options.required ? nullptr : &fallback);
  const bool is_given = value != nullptr && (options.required || !value->is_null());
  if (node_.describing || (!is_given && fallback.is_null())) return;
  node_.resolved[key] = node_.typed_child(key, is_given ? *value : fallback, options, reader);
}

void Section::parts(const std::string& key, const std::string& summary, const PartOptions& options,
                    const TypeReader& reader) {
  const Json schema = any_of({{{"type", "array"}, {"items", node_.schema_of_types(options, reader)}}, null_schema()});
  const Json* value = node_.declare(key, summary, schema, nullptr);
  if (node_.describing) return;
  const Json list = value != nullptr && !value->is_null() ? *value : Json(options.fallback);
  if (!list.is_array()) node_.fail(key, "expected a list, [...], but got ", shown(list));
  Json resolved = Json::array();
  const auto add = [&](const Json& item) {
    resolved.push_back(node_.typed_child(dotted(key, std::to_string(resolved.size())), item, options, reader));
  };
  std::ranges::for_each(list, add);
  for (const std::string& type : options.always) {
    if (std::ranges::none_of(resolved, [&](const Json& item) { return item["type"] == type; })) add(type);
  }
  node_.resolved[key] = resolved;
}

}  // namespace kindling::trainer

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <kindling/engine/data/shards.hpp>

namespace kindling::trainer {

class Section;

namespace detail {
class Document;
/// Reads a whole config, and returns it with every default filled in.
nlohmann::ordered_json read_root(const Document& document, const std::function<void(Section&)>& reader);
/// The JSON Schema of what `reader` reads.
nlohmann::ordered_json describe_root(const std::function<void(Section&)>& reader);
/// Reads an object whose keys the user chooses. By default it is empty.
nlohmann::ordered_json open_object(Section& section, const std::string& key, const std::string& summary);
}  // namespace detail

/// What a value must satisfy beyond its type. For a list, the bounds and choices apply to each element.
struct Rule {
  std::optional<double> at_least{};
  std::optional<double> above{};
  std::optional<double> at_most{};
  std::optional<double> below{};
  std::vector<std::string> choices{};
  /// A list's exact length.
  std::optional<size_t> length{};
};

/// One type that a part of the config may have, such as "adam".
struct PartType {
  std::string name;
  std::string summary;
};

/// One JSON object of the config. Reading a key also declares it: the same call defines the key's parsing, default,
/// error messages and schema.
///
/// A function that reads a section is also run with no config, to discover its keys. So it must read every key,
/// whatever the other keys' values are, and leave all other work to the factory that it returns.
///
/// A value is a `bool`, `int64_t`, `double`, `std::string`, `std::filesystem::path`, `Shards`, or a vector of
/// `int64_t`, `double` or `std::string`, or a map from `std::string` to `double` or `std::string`.
class Section {
 public:
  using Reader = std::function<void(Section&)>;
  using TypeReader = std::function<void(const std::string& type, Section&)>;

  template <class T>
  T get(const std::string& key, const T& fallback, const std::string& summary, const Rule& rule = {});
  template <class T>
  T required(const std::string& key, const std::string& summary, const Rule& rule = {});
  /// Nothing if the key is absent or null.
  template <class T>
  std::optional<T> optional(const std::string& key, const std::string& summary, const Rule& rule = {});
  /// Reads an integer or "auto". Returns nullopt for "auto", which is the default.
  std::optional<int64_t> integer_or_auto(const std::string& key, const std::string& summary, const Rule& rule = {});

  /// A list of names, or just one.
  std::vector<std::string> names(const std::string& key, const std::string& summary,
                                 const std::vector<std::string>& fallback = {});
  /// Required shards, or several sets of them by name.
  std::variant<Shards, std::map<std::string, Shards>> paths(const std::string& key, const std::string& summary);
  /// A class's label, given as text, a number, true or false.
  std::optional<std::string> label(const std::string& key, const std::string& summary);
  /// Reads one of the rule's choices, or an object that maps names to numbers. The default is an empty map.
  std::variant<std::map<std::string, double>, std::string> choice_or_numbers(const std::string& key,
                                                                             const std::string& summary,
                                                                             const Rule& rule);

  /// One of several names, of which the first is the default.
  template <class T>
  T choice(const std::string& key, const std::vector<std::pair<std::string, T>>& choices, const std::string& summary) {
    Rule rule;
    for (const auto& each : choices) rule.choices.push_back(each.first);
    const auto chosen = get(key, rule.choices.front(), summary, rule);
    size_t index = 0;
    while (rule.choices[index] != chosen) ++index;
    return choices[index].second;
  }

  /// An object, which may be left out.
  void section(const std::string& key, const std::string& summary, const Reader& reader);
  /// A list of objects, by default empty.
  void sections(const std::string& key, const std::string& summary, const Reader& reader);
  /// Reads a fraction below 1 and returns it, or passes an object to `reader`. Returns nullopt for an object or null.
  std::optional<double> fraction_or_section(const std::string& key, std::optional<double> fallback,
                                            const std::string& summary, const Reader& reader);

  struct PartOptions {
    std::vector<PartType> types;
    /// The types to take if the key is absent or null.
    std::vector<std::string> fallback{};
    /// For a list: each of these types is added unless the list already has it.
    std::vector<std::string> always{};
    bool required = false;
  };
  /// An object with a "type", or just the type's name.
  void part(const std::string& key, const std::string& summary, const PartOptions& options, const TypeReader& reader);
  /// Reads a list whose elements are as for `part`.
  void parts(const std::string& key, const std::string& summary, const PartOptions& options, const TypeReader& reader);

  /// The start of a message about a key of this section, or about the section: `config.json:4: train.epochs`.
  [[nodiscard]] std::string place(const std::string& key = {}) const;

 private:
  friend nlohmann::ordered_json detail::read_root(const detail::Document& document, const Reader& reader);
  friend nlohmann::ordered_json detail::describe_root(const Reader& reader);
  friend nlohmann::ordered_json detail::open_object(Section& section, const std::string& key,
                                                    const std::string& summary);

  struct Node;

  explicit Section(Node& node) noexcept : node_(node) {}

  Node& node_;
};

}  // namespace kindling::trainer

#pragma once

#include <concepts>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <kindling/engine/base/error.hpp>

// The values of a template, which behave as Python's do. Where they would not, these throw an InputError.
namespace kindling::detail::jinja {

using Json = nlohmann::ordered_json;

inline constexpr size_t max_text_bytes = size_t{1} << 26;
inline constexpr int max_nesting = 100;

/// JSON that copies share, or else undefined.
class Value {
 public:
  Value();
  Value(Json content);
  Value(std::string text);
  template <std::integral T>
  Value(T number) : Value(whole(static_cast<int64_t>(number), std::same_as<T, bool>)) {}

  [[nodiscard]] static Value none();
  /// The only kind of value that can be changed, by `assign`.
  [[nodiscard]] static Value make_namespace(Json members);
  void assign(const std::string& name, const Value& member) const;

  const Json& operator*() const { return *content_; }
  const Json* operator->() const { return content_.get(); }
  [[nodiscard]] bool is_defined() const;
  [[nodiscard]] bool is_true() const;
  /// What a template prints for it.
  [[nodiscard]] std::string text() const;
  /// These throw if it has another type.
  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] int64_t integer() const;

  /// An element, a character or a member. It is undefined if there is none.
  [[nodiscard]] Value operator[](const Value& key) const;
  /// What a loop goes through: elements, characters or keys.
  [[nodiscard]] std::vector<Value> elements() const;
  [[nodiscard]] Value slice(const Value& start, const Value& stop, const Value& step) const;

 private:
  [[nodiscard]] static Value whole(int64_t number, bool is_truth);
  [[nodiscard]] Value part(const Json& inner) const;

  std::shared_ptr<Json> content_;
  bool is_namespace_ = false;
};

[[nodiscard]] Value list_of(const std::vector<Value>& elements);

/// `operation` is an operator of arithmetic or of comparison, "~" or "in".
[[nodiscard]] Value operate(std::string_view operation, const Value& left, const Value& right);

/// What is wrong with JSON that is too deep or too large to work on. It is empty for any other.
[[nodiscard]] std::string excess_of(const Json& content);
void require_modest(const Json& content);

template <class... Parts>
[[noreturn]] void refuse(const Parts&... construct) {
  throw InputError("Kindling cannot reproduce ", construct...);
}

}  // namespace kindling::detail::jinja

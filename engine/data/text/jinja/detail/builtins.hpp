#pragma once

#include <kindling/engine/data/text/jinja/detail/value.hpp>

// The filters, tests, methods and functions that chat templates use. Each throws for a name that it does not know.
namespace kindling::detail::jinja {

struct Arguments {
  /// The argument in that place or of that name, or else `usual`.
  [[nodiscard]] Value get(size_t place, std::string_view name = {}, const Value& usual = Value::none()) const;
  /// Throws if there are more arguments in their places than that, or one of another name.
  void allow(size_t count, std::initializer_list<std::string_view> names = {}) const;

  std::vector<Value> placed{};
  std::vector<std::pair<std::string, Value>> named{};
};

[[nodiscard]] Value apply_filter(const std::string& name, const Value& value, const Arguments& arguments);
[[nodiscard]] bool passes_test(const std::string& name, const Value& value, const Arguments& arguments);
[[nodiscard]] Value call_method(const std::string& name, const Value& value, const Arguments& arguments);

[[nodiscard]] bool is_function(std::string_view name);
/// `now` is the local time, as the seconds since 1970 that it would be in UTC.
[[nodiscard]] Value call_function(const std::string& name, const Arguments& arguments, int64_t now);

}  // namespace kindling::detail::jinja

#include <kindling/engine/data/text/jinja/detail/builtins.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <ctime>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/data/text/detail/unicode.hpp>

namespace kindling::detail::jinja {
namespace {

// What Python's `strip` removes.
constexpr std::string_view white_space =
    " \t\n\r\f\v\x1c\x1d\x1e\x1f\u0085\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000";

std::string stripped(std::string_view text, const Value& given, bool left, bool right) {
  const std::string_view unwanted = given->is_null() ? white_space : given.string();
  size_t begin = left ? text.size() : 0;
  size_t end = right ? 0 : text.size();
  for (std::string_view rest = text; !rest.empty();) {
    const size_t place = text.size() - rest.size();
    if (unwanted.find(take_character(rest)) != std::string_view::npos) continue;
    begin = std::min(begin, place);
    end = std::max(end, text.size() - rest.size());
  }
  return std::string(begin < end ? text.substr(begin, end - begin) : "");
}

// A negative `most` is no limit.
std::vector<Value> split(std::string_view text, const std::string& separator, int64_t most) {
  if (separator.empty()) refuse("a split or a replacement at empty text");
  std::vector<Value> pieces;
  for (size_t end = text.find(separator); end != std::string_view::npos && most != std::ssize(pieces);) {
    pieces.emplace_back(std::string(text.substr(0, end)));
    text.remove_prefix(end + separator.size());
    end = text.find(separator);
  }
  pieces.emplace_back(std::string(text));
  return pieces;
}

std::string joined(const std::vector<Value>& pieces, const std::string& separator) {
  std::string text;
  for (size_t i = 0; i < pieces.size() && text.size() <= max_text_bytes; ++i)
    text += (i > 0 ? separator : "") + pieces[i].text();
  return text;
}

// `how` is "lower", "upper", "capitalize" or "title".
std::string with_case(std::string text, std::string_view how) {
  for (size_t i = 0; i < text.size(); ++i) {
    const auto letter = static_cast<uint8_t>(text[i]);
    if (letter >= 0x80 || (how == "title" && std::isalpha(letter) == 0)) refuse('"', how, "\" of ", in_quotes(text));
    const bool is_upper = how == "upper" || (i == 0 && how != "lower");
    text[i] = static_cast<char>(is_upper ? std::toupper(letter) : std::tolower(letter));
  }
  return text;
}
bool changes_case(std::string_view name) {
  return name == "lower" || name == "upper" || name == "capitalize" || name == "title";
}

// With Python's spaces.
std::string on_one_line(const Json& value, bool is_ascii) {
  if (!value.is_structured()) return value.dump(-1, ' ', is_ascii);
  std::string text;
  for (const auto& each : value.items()) {
    if (!text.empty()) text += ", ";
    if (value.is_object()) text += on_one_line(each.key(), is_ascii) + ": ";
    text += on_one_line(each.value(), is_ascii);
  }
  return value.is_object() ? '{' + text + '}' : '[' + text + ']';
}

Value to_json(const Value& value, const Arguments& arguments) {
  arguments.allow(2, {"ensure_ascii", "indent"});
  if (!value.is_defined()) throw InputError("it gives an undefined value to tojson");
  const bool is_ascii = arguments.get(0, "ensure_ascii").is_true();
  const Value indent = arguments.get(1, "indent");
  if (indent->is_null()) return on_one_line(*value, is_ascii);
  if (indent.integer() < 0 || indent.integer() > 16) refuse("an indent of ", indent.integer());
  return value->dump(static_cast<int>(indent.integer()), ' ', is_ascii);
}

Value items_of(const Value& object, bool sorts) {
  if (object.is_defined() && !object->is_object()) throw InputError("only an object has items");
  std::vector<Value> items = object.elements();
  if (sorts) std::ranges::stable_sort(items, {}, [](const Value& key) { return with_case(key.string(), "lower"); });
  for (Value& key : items) key = list_of({key, object[key]});
  return list_of(items);
}

Value member_of(Value value, const Value& path) {
  for (const Value& name : split(path.string(), ".", -1)) value = value[name];
  return value;
}

// For select, reject, selectattr and rejectattr.
Value chosen(std::string_view filter, const Value& list, Arguments arguments) {
  const auto take_first = [&placed = arguments.placed] {
    Value first = placed.empty() ? Value() : placed.front();
    if (!placed.empty()) placed.erase(placed.begin());
    return first;
  };
  const Value path = filter.ends_with("attr") ? take_first() : Value();
  const Value test = take_first();
  std::vector<Value> elements = list.is_true() ? list.elements() : std::vector<Value>();
  std::erase_if(elements, [&](const Value& element) {
    const Value subject = path.is_defined() ? member_of(element, path) : element;
    const bool passes = test.is_defined() ? passes_test(test.string(), subject, arguments) : subject.is_true();
    return passes == filter.starts_with("reject");
  });
  return list_of(elements);
}

Value mapped(const Value& list, const Arguments& arguments) {
  arguments.allow(1, {"attribute"});
  std::vector<Value> elements = list.is_true() ? list.elements() : std::vector<Value>();
  for (Value& each : elements) {
    each = arguments.placed.empty() ? member_of(each, arguments.get(0, "attribute"))
                                    : apply_filter(arguments.get(0).string(), each, {});
  }
  return list_of(elements);
}

Value plain_filter(const std::string& name, const Value& value) {
  if (name == "string" || name == "safe") return value.text();
  if (name == "items" || name == "dictsort") return items_of(value, name == "dictsort");
  if (changes_case(name)) return with_case(value.text(), name);
  if (name == "length" || name == "count") return value->is_structured() ? value->size() : value.elements().size();
  if (name == "int") {
    const std::string digits = value.text();
    if (digits.empty() || digits.size() > 9 || digits.find_first_not_of("0123456789") != std::string::npos)
      refuse("\"int\" of ", in_quotes(digits));
    return std::stoi(digits);
  }
  if (name == "list") return list_of(value.elements());
  if (name == "first" || name == "last") return list_of(value.elements())[name == "first" ? 0 : -1];
  if (name == "reverse") return value.slice(Json(), Json(), -1);
  refuse("the filter ", in_quotes(name));
}

Value method_of_text(const std::string& name, const std::string& text, const Arguments& arguments) {
  arguments.allow(name == "replace" ? 3 : (name == "split" ? 2 : 1));
  const Value first = arguments.get(0);
  if (name == "strip" || name == "lstrip" || name == "rstrip")
    return stripped(text, first, name != "rstrip", name != "lstrip");
  if (name == "split") return list_of(split(text, first.string(), arguments.get(1, {}, -1).integer()));
  if (name == "replace")
    return joined(split(text, first.string(), arguments.get(2, {}, -1).integer()), arguments.get(1).string());
  if (name == "join") return joined(first.elements(), text);
  if (changes_case(name)) return with_case(text, name);
  if (name != "startswith" && name != "endswith") refuse("the method ", in_quotes(name), " of text");
  return std::ranges::any_of(first->is_array() ? first.elements() : std::vector{first}, [&](const Value& each) {
    return name == "startswith" ? text.starts_with(each.string()) : text.ends_with(each.string());
  });
}

Value range_of(const Arguments& arguments) {
  arguments.allow(3);
  const bool has_start = arguments.placed.size() > 1;
  const Value stop = arguments.get(has_start ? 1 : 0);
  const Value step = arguments.get(2, {}, 1);
  const char* goes_on = step.integer() < 0 ? ">" : "<";
  std::vector<Value> numbers;
  for (Value i = has_start ? arguments.get(0) : 0; operate(goes_on, i, stop).is_true(); i = operate("+", i, step)) {
    if (numbers.size() == 100'000) throw InputError("a range is longer than the limit of 100,000");
    numbers.push_back(i);
  }
  return list_of(numbers);
}

}  // namespace

Value Arguments::get(size_t place, std::string_view name, const Value& usual) const {
  const auto found = std::ranges::find(named, name, &std::pair<std::string, Value>::first);
  return place < placed.size() ? placed[place] : (found != named.end() ? found->second : usual);
}

void Arguments::allow(size_t count, std::initializer_list<std::string_view> names) const {
  if (placed.size() > count) refuse("a call with ", placed.size(), " arguments");
  for (const auto& each : named) {
    if (std::ranges::count(names, each.first) == 0) refuse("a call with the argument ", in_quotes(each.first));
  }
}

Value apply_filter(const std::string& name, const Value& value, const Arguments& arguments) {
  if (name == "trim") return method_of_text("strip", value.text(), arguments);
  if (name == "replace") return method_of_text(name, value.text(), arguments);
  if (name == "tojson") return to_json(value, arguments);
  if (name == "map") return mapped(value, arguments);
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr")
    return chosen(name, value, arguments);
  if (name == "default" || name == "d") {
    arguments.allow(2, {"boolean"});
    const bool is_kept = arguments.get(1, "boolean").is_true() ? value.is_true() : value.is_defined();
    return is_kept ? value : arguments.get(0, {}, std::string());
  }
  arguments.allow(name == "join" ? 1 : 0);
  if (name == "join") return joined(value.elements(), arguments.get(0, {}, std::string()).text());
  return plain_filter(name, value);
}

bool passes_test(const std::string& name, const Value& value, const Arguments& arguments) {
  arguments.allow(1);
  if (name == "defined" || name == "undefined") return value.is_defined() == (name == "defined");
  if (name == "true" || name == "false") return *value == (name == "true");
  if (name == "none") return value->is_null();
  if (name == "string") return value->is_string();
  if (name == "boolean") return value->is_boolean();
  if (name == "integer") return value->is_number_integer();
  if (name == "number") return value->is_number() || value->is_boolean();
  if (name == "mapping") return value->is_object();
  if (name == "iterable" || name == "sequence")
    return value->is_structured() || value->is_string() || !value.is_defined();
  if (name == "odd" || name == "even") return operate("%", value, 2).is_true() == (name == "odd");
  const Value other = arguments.get(0);
  if (name == "sameas" && (other->is_boolean() || other->is_null())) return *value == *other;
  if (name == "equalto" || name == "eq") return operate("==", value, other).is_true();
  if (name == "ne") return operate("!=", value, other).is_true();
  if (name == "in" || name == "==" || name == "!=") return operate(name, value, other).is_true();
  refuse("the test ", in_quotes(name));
}

Value call_method(const std::string& name, const Value& value, const Arguments& arguments) {
  if (!value->is_object()) return method_of_text(name, value.string(), arguments);
  arguments.allow(name == "get" ? 2 : 0);
  if (name == "get") return value[arguments.get(0)].is_defined() ? value[arguments.get(0)] : arguments.get(1);
  if (name == "items") return items_of(value, /*sorts=*/false);
  if (name == "keys") return list_of(value.elements());
  refuse("the method ", in_quotes(name), " of an object");
}

bool is_function(std::string_view name) {
  return name == "raise_exception" || name == "strftime_now" || name == "range" || name == "namespace" ||
         name == "dict";
}

Value call_function(const std::string& name, const Arguments& arguments, int64_t now) {
  if (!is_function(name)) refuse("the function ", in_quotes(name));
  if (name == "raise_exception") throw InputError("it refuses the chat: ", in_quotes(arguments.get(0).text()));
  if (name == "range") return range_of(arguments);
  if (name == "strftime_now") {
    const std::time_t time = now;
    std::tm parts{};
    gmtime_r(&time, &parts);
    std::array<char, 256> text{};
    return std::string(text.data(), std::strftime(text.data(), text.size(), arguments.get(0).string().c_str(), &parts));
  }
  if (!arguments.placed.empty()) refuse('"', name, "\" with an argument that has no name");
  Json members = Json::object();
  for (const auto& [key, member] : arguments.named) members[key] = *member;
  return name == "dict" ? Value(members) : Value::make_namespace(members);
}

}  // namespace kindling::detail::jinja

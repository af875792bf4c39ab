#include <kindling/engine/data/text/jinja/detail/value.hpp>

#include <algorithm>

#include <nlohmann/json.hpp>

#include <kindling/engine/data/text/detail/unicode.hpp>

namespace kindling::detail::jinja {
namespace {

const char* type_of(const Value& value) { return value.is_defined() ? value->type_name() : "undefined value"; }

// With these, no sum or product overflows.
int64_t small_integer(const Value& value) {
  constexpr int64_t most = int64_t{1} << 31;
  if (value.integer() >= most || value.integer() <= -most) refuse("arithmetic on ", value.integer());
  return value.integer();
}

// To Python, True is 1.
Json comparable(const Value& value) { return value->is_boolean() ? Json(value.integer()) : *value; }

bool are_equal(const Value& left, const Value& right) {
  if (!left.is_defined() || !right.is_defined()) return left.is_defined() == right.is_defined();
  if (left->is_object() && right->is_object()) return nlohmann::json(*left) == nlohmann::json(*right);
  return comparable(left) == comparable(right);
}

bool is_less(const Value& left, const Value& right) {
  return left->is_string() ? left.string() < right.string() : left.integer() < right.integer();
}

bool contains(const Value& whole, const Value& part) {
  if (whole->is_string()) return whole.string().find(part.string()) != std::string::npos;
  return std::ranges::any_of(whole.elements(), [&](const Value& each) { return are_equal(each, part); });
}

Value arithmetic(std::string_view operation, int64_t left, int64_t right) {
  if (operation == "+") return left + right;
  if (operation == "-") return left - right;
  if (operation == "*") return left * right;
  if (right == 0 || (operation != "%" && operation != "//")) refuse(left, ' ', operation, ' ', right);
  const int64_t remainder = (left % right + right) % right;
  return operation == "%" ? remainder : (left - remainder) / right;
}

}  // namespace

std::string excess_of(const Json& content) {
  size_t parts = 0;
  size_t bytes = 0;
  for (std::vector unread{std::pair{&content, 0}}; !unread.empty();) {
    const auto [next, depth] = unread.back();
    unread.pop_back();
    if (next->is_string()) bytes += next->get_ref<const std::string&>().size();
    if (depth > max_nesting) return c10::str("lists and objects are nested more than ", max_nesting, " deep");
    if (++parts > 1'000'000 || bytes > max_text_bytes)
      return c10::str("a value is past the limit of a million parts, or of ", max_text_bytes >> 20, " MiB");
    if (!next->is_structured()) continue;
    for (const Json& part : *next) unread.emplace_back(&part, depth + 1);
  }
  return {};
}

void require_modest(const Json& content) {
  if (const std::string fault = excess_of(content); !fault.empty()) throw InputError(fault);
}

Value::Value(Json content) : content_(std::make_shared<Json>(std::move(content))) {
  if (content_->is_structured() || (content_->is_string() && string().size() > max_text_bytes)) require_modest(**this);
}

Value::Value() : Value(Json(Json::value_t::discarded)) {}
Value::Value(std::string text) : Value(Json(std::move(text))) {}
Value Value::none() { return Json(); }
Value Value::whole(int64_t number, bool is_truth) { return is_truth ? Json(number != 0) : Json(number); }
bool Value::is_defined() const { return !content_->is_discarded(); }

Value Value::make_namespace(Json members) {
  Value result(std::move(members));
  result.is_namespace_ = true;
  return result;
}

void Value::assign(const std::string& name, const Value& member) const {
  if (!is_namespace_) throw InputError("only a namespace's members can be set");
  (*content_)[name] = Json(*member);
  if (member->is_structured()) require_modest(**this);
}

Value Value::part(const Json& inner) const {
  if (is_namespace_) return inner;
  Value result = *this;
  result.content_ = {content_, const_cast<Json*>(&inner)};  // NOLINT(*-const-cast): only a namespace is changed.
  return result;
}

bool Value::is_true() const {
  if (content_->is_string()) return !string().empty();
  if (content_->is_structured()) return is_namespace_ || !content_->empty();
  return is_defined() && !content_->is_null() && comparable(*this) != 0;
}

std::string Value::text() const {
  if (content_->is_string()) return string();
  if (content_->is_structured()) refuse("how Python prints an ", type_of(*this));
  if (content_->is_boolean()) return is_true() ? "True" : "False";
  if (content_->is_null()) return "None";
  return is_defined() ? content_->dump() : "";
}

const std::string& Value::string() const {
  if (!content_->is_string()) throw InputError("it needs text, but has found: ", type_of(*this));
  return content_->get_ref<const std::string&>();
}

int64_t Value::integer() const {
  if (content_->is_boolean()) return content_->get<bool>() ? 1 : 0;
  if (!content_->is_number_integer()) throw InputError("it needs a whole number, but has found: ", type_of(*this));
  return content_->get<int64_t>();
}

Value Value::operator[](const Value& key) const {
  if (!is_defined()) throw InputError("it looks up ", key->dump(), " in an undefined value");
  if (content_->is_object()) {
    const auto found = key->is_string() ? content_->find(key.string()) : content_->end();
    return found == content_->end() ? Value() : part(*found);
  }
  if (!key->is_number_integer() || !(content_->is_array() || content_->is_string())) return {};
  const std::vector<Value> characters = content_->is_string() ? elements() : std::vector<Value>();
  const int64_t size = content_->is_string() ? std::ssize(characters) : std::ssize(*content_);
  if (key.integer() < -size || key.integer() >= size) return {};
  const int64_t place = (key.integer() + size) % size;
  return content_->is_string() ? characters[place] : part(content_->at(place));
}

std::vector<Value> Value::elements() const {
  std::vector<Value> all;
  if (content_->is_string()) {
    for (std::string_view rest = string(); !rest.empty();) all.emplace_back(std::string(take_character(rest)));
  } else if (content_->is_structured()) {
    for (const auto& each : content_->items()) all.push_back(content_->is_array() ? part(each.value()) : each.key());
  } else if (is_defined()) {
    throw InputError("it needs a list, but has found: ", type_of(*this));
  }
  return all;
}

Value Value::slice(const Value& start, const Value& stop, const Value& step) const {
  const std::vector<Value> all = elements();
  const int64_t size = std::ssize(all);
  const int64_t stride = step->is_null() ? 1 : small_integer(step);
  if (stride == 0 || !(content_->is_array() || content_->is_string())) refuse("this slice of: ", type_of(*this));
  const int64_t lowest = stride < 0 ? -1 : 0;
  const auto place_of = [&](const Value& bound, bool is_high) {
    if (bound->is_null()) return is_high ? size + lowest : lowest;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? size : 0), lowest, size + lowest);
  };
  std::vector<Value> some;
  for (int64_t i = place_of(start, stride < 0), end = place_of(stop, stride > 0); (end - i) * stride > 0; i += stride)
    some.push_back(all[i]);
  if (content_->is_array()) return list_of(some);
  std::string joined;
  for (const Value& character : some) joined += character.string();
  return joined;
}

Value list_of(const std::vector<Value>& elements) {
  Json list = Json::array();
  for (const Value& each : elements) list.push_back(*each);
  return list;
}

Value operate(std::string_view operation, const Value& left, const Value& right) {
  if (operation == "~") return left.text() + right.text();
  if (operation == "in") return contains(right, left);
  if (operation == "==" || operation == "!=") return are_equal(left, right) == (operation == "==");
  if (operation == "<" || operation == ">=") return is_less(left, right) == (operation == "<");
  if (operation == ">" || operation == "<=") return is_less(right, left) == (operation == ">");  // NOLINT(*-argument)
  if (operation == "+" && left->is_string()) return left.string() + right.string();
  if (operation == "+" && left->is_array() && right->is_array()) {
    Json both = *left;
    both.insert(both.end(), right->begin(), right->end());
    return both;
  }
  if (operation == "*" && left->is_string()) {
    std::string repeated;
    for (int64_t i = 0; i < right.integer() && left.is_true() && repeated.size() <= max_text_bytes; ++i)
      repeated += left.string();
    return repeated;
  }
  return arithmetic(operation, small_integer(left), small_integer(right));
}

}  // namespace kindling::detail::jinja

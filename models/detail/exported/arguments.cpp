#include <kindling/models/detail/exported/arguments.hpp>

#include <limits>

#include <ATen/ScalarOps.h>
#include <ATen/core/jit_type.h>
#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/models/detail/exported/archive.hpp>

namespace kindling::detail::pt2 {
namespace {

using c10::TypeKind;

// The kind of the items of each kind of list, or null.
const std::string* item_kind_of(const std::string& kind) {
  static const std::map<std::string, std::string> kinds{
      {"as_tensors", "as_tensor"},    {"as_optional_tensors", "as_optional_tensor"},
      {"as_ints", "as_int"},          {"as_floats", "as_float"},
      {"as_bools", "as_bool"},        {"as_strings", "as_string"},
      {"as_sym_ints", "as_sym_int"},  {"as_sym_floats", "as_sym_float"},
      {"as_sym_bools", "as_sym_bool"}};
  const auto found = kinds.find(kind);
  return found == kinds.end() ? nullptr : &found->second;
}

// Whether its content is another union.
bool is_wrapper(const std::string& kind) {
  return kind == "as_sym_int" || kind == "as_sym_float" || kind == "as_sym_bool" || kind == "as_optional_tensor";
}

Tagged unwrapped(const Tagged& argument) { return is_wrapper(argument.kind) ? tagged(argument.content) : argument; }

std::string name_in(const Tagged& argument) {
  const auto [kind, content] = unwrapped(argument);
  if (kind == "as_tensor") return content.at("name");
  return kind == "as_name" ? content.get<std::string>() : std::string();
}

// JSON has no words for infinity and NaN, so those come as text.
double real_in(const nlohmann::json& value) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (value == "NaN") return std::numeric_limits<double>::quiet_NaN();
  return value == "Infinity" ? infinity : (value == "-Infinity" ? -infinity : value.get<double>());
}

c10::IValue number_in(const Tagged& argument) {
  const auto& [kind, content] = argument;
  if (kind == "as_int") return content.get<int64_t>();
  if (kind == "as_bool") return content.get<bool>();
  if (kind == "as_float") return real_in(content);
  return c10::complex<double>(real_in(content.at("real")), real_in(content.at("imag")));
}

// As Python's bindings convert a number. One that stands for a tensor does not decide the result's dtype.
c10::IValue converted(const c10::IValue& number, TypeKind wanted) {
  switch (wanted) {
    case TypeKind::TensorType: return at::native::wrapped_scalar_tensor(number.toScalar());
    case TypeKind::FloatType: return number.toScalar().toDouble();
    case TypeKind::IntType:
    case TypeKind::SymIntType: return number.toScalar().toLong();
    case TypeKind::BoolType: return number.toScalar().toBool();
    default: return number;
  }
}

bool takes_numbers(TypeKind kind) {
  return kind == TypeKind::TensorType || kind == TypeKind::FloatType || kind == TypeKind::IntType ||
         kind == TypeKind::SymIntType || kind == TypeKind::BoolType || kind == TypeKind::NumberType;
}

c10::MemoryFormat memory_format_numbered(int64_t number) {
  using enum c10::MemoryFormat;
  constexpr std::array formats{Contiguous, ChannelsLast, ChannelsLast3d, Preserve};
  if (number < 1 || number > std::ssize(formats)) throw InputError("there is no memory format ", number);
  return formats.at(number - 1);
}

}  // namespace

Tagged tagged(const nlohmann::json& value) {
  if (!value.is_object() || value.size() != 1) throw InputError("the archive is damaged: a value has no kind");
  return {value.begin().key(), value.begin().value()};
}

std::vector<std::string> names_in(const nlohmann::json& argument) {
  const Tagged whole = tagged(argument);
  const std::string* item_kind = item_kind_of(whole.kind);
  if (item_kind == nullptr) return {name_in(whole)};
  std::vector<std::string> names;
  for (const nlohmann::json& item : whole.content) names.push_back(name_in({*item_kind, item}));
  return names;
}

Argument constant(c10::IValue value) {
  return [value = std::move(value)](const Frame& /*frame*/) { return value; };
}

size_t ArgumentReader::slot_named(const std::string& name) {
  const auto found = slots_.find(name);
  if (found == slots_.end()) throw InputError("the value \"", name, "\" is used before it is defined");
  return slots_read_.emplace_back(found->second);
}

Argument ArgumentReader::read(const nlohmann::json& argument, const c10::TypePtr& type) {
  return read(tagged(argument), type);
}

Argument ArgumentReader::read(const Tagged& argument, c10::TypePtr type) {
  const Tagged given = unwrapped(argument);
  const std::string& kind = given.kind;
  const bool is_optional = type->kind() == TypeKind::OptionalType;
  if (is_optional) type = type->containedType(0);
  const TypeKind wanted = type->kind();
  const auto require = [&](bool fits) {
    if (!fits && wanted != TypeKind::AnyType)
      throw InputError("an argument of the kind \"", kind, "\" stands where ", type->str(), " is needed");
  };

  if (kind == "as_none") {
    require(is_optional);
    return constant({});
  }
  if (kind == "as_tensor") {
    require(wanted == TypeKind::TensorType);
    return [slot = slot_named(name_in(argument))](const Frame& frame) { return frame.slots[slot]; };
  }
  if (kind == "as_name") {
    require(takes_numbers(wanted));
    return [slot = slot_named(name_in(argument)), wanted](const Frame& frame) {
      return converted(frame.slots[slot], wanted);
    };
  }
  if (kind == "as_int" || kind == "as_float" || kind == "as_bool" || kind == "as_complex") {
    require(takes_numbers(wanted));
    return constant(converted(number_in(given), wanted));
  }
  if (kind == "as_string") {
    require(wanted == TypeKind::StringType);
    return constant(given.content.get<std::string>());
  }
  if (kind == "as_scalar_type") {
    require(wanted == TypeKind::ScalarTypeType);
    return constant(dtype_numbered(given.content));
  }
  if (kind == "as_memory_format") {
    require(wanted == TypeKind::MemoryFormatType);
    return constant(memory_format_numbered(given.content.get<int64_t>()));
  }
  if (kind == "as_layout") {
    require(wanted == TypeKind::LayoutType);
    if (given.content != 7) throw InputError("sparse layouts are not supported");
    return constant(at::kStrided);
  }
  if (kind == "as_device") {
    require(wanted == TypeKind::DeviceObjType);
    return [](const Frame& frame) { return c10::IValue(frame.device); };
  }
  const std::string* item_kind = item_kind_of(kind);
  if (item_kind == nullptr) throw InputError("arguments of the kind \"", kind, "\" are not supported");
  require(wanted == TypeKind::ListType);
  return read_list(*item_kind, given.content, wanted == TypeKind::ListType ? type->containedType(0) : type);
}

Argument ArgumentReader::read_list(const std::string& item_kind, const nlohmann::json& items,
                                   const c10::TypePtr& type) {
  const size_t slots_before = slots_read_.size();
  std::vector<Argument> arguments;
  for (const nlohmann::json& item : items) arguments.push_back(read(Tagged{item_kind, item}, type));
  const c10::TypePtr item_type = type->kind() == TypeKind::SymIntType ? c10::TypePtr(c10::IntType::get()) : type;
  Argument list = [arguments = std::move(arguments), item_type](const Frame& frame) {
    c10::impl::GenericList values(item_type);
    values.reserve(arguments.size());
    for (const Argument& argument : arguments) values.push_back(argument(frame));
    return c10::IValue(values);
  };
  return slots_read_.size() > slots_before ? list : constant(list({{}, at::kCPU}));
}

}  // namespace kindling::detail::pt2

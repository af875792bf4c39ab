#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <ATen/core/ivalue.h>
#include <nlohmann/json_fwd.hpp>

namespace kindling::detail::pt2 {

using Stack = std::vector<c10::IValue>;

/// One run of a graph: its values, each in a slot, and the device that takes the place of any that the graph names.
struct Frame {
  Stack slots;
  c10::Device device;
};

/// Gives an operator one of its arguments.
using Argument = std::function<c10::IValue(const Frame&)>;

/// The archive's unions are objects with one key.
struct Tagged {
  std::string kind;
  const nlohmann::json& content;
};
Tagged tagged(const nlohmann::json& value);

/// The names of the values that an argument or a result stands for, with an empty one for a constant or None.
std::vector<std::string> names_in(const nlohmann::json& argument);

/// Makes arguments out of their JSON.
class ArgumentReader {
 public:
  /// `slots` has the values that are defined so far, by name.
  explicit ArgumentReader(const std::map<std::string, size_t>& slots) : slots_(slots) {}

  /// `type` is what the operator's schema asks for, or AnyType. It throws if the argument cannot be that.
  [[nodiscard]] Argument read(const nlohmann::json& argument, const c10::TypePtr& type);
  /// The slots that the arguments so far have read, in order.
  [[nodiscard]] const std::vector<size_t>& slots_read() const noexcept { return slots_read_; }

 private:
  [[nodiscard]] Argument read(const Tagged& argument, c10::TypePtr type);
  [[nodiscard]] Argument read_list(const std::string& item_kind, const nlohmann::json& items, const c10::TypePtr& type);
  [[nodiscard]] size_t slot_named(const std::string& name);

  const std::map<std::string, size_t>& slots_;
  std::vector<size_t> slots_read_;
};

[[nodiscard]] Argument constant(c10::IValue value);

}  // namespace kindling::detail::pt2

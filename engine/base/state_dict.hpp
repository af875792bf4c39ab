#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>

#include <nlohmann/json_fwd.hpp>

#include <kindling/engine/base/named_tensors.hpp>

namespace kindling {

/// Saved state: named tensors and JSON values. It is a snapshot, which later training does not change.
class StateDict {
 public:
  using Scalar = std::variant<bool, int64_t, double, std::string>;

  StateDict() = default;
  /// Takes these tensors without copying them, so nothing else may change them.
  explicit StateDict(NamedTensors tensors) : tensors_(std::move(tensors)) {}

  /// Keeps a detached copy, on the tensor's own device.
  void set(const std::string& name, const at::Tensor& tensor);
  void set(const std::string& name, Scalar value);
  void set_json(const std::string& name, const nlohmann::json& value);
  /// Adds every entry of `child`, with the prefix `name/`. An empty `name` adds no prefix.
  void nest(const std::string& name, const StateDict& child);

  // Each of these throws if the name is absent or holds another type.
  [[nodiscard]] const at::Tensor& tensor(std::string_view name) const;
  [[nodiscard]] bool flag(std::string_view name) const;
  [[nodiscard]] int64_t integer(std::string_view name) const;
  [[nodiscard]] double number(std::string_view name) const;
  [[nodiscard]] const std::string& text(std::string_view name) const;
  [[nodiscard]] nlohmann::json json(std::string_view name) const;
  /// Returns the entries that have the prefix `name/`. The result may be empty.
  [[nodiscard]] StateDict child(const std::string& name) const;

  /// Returns this state with every tensor on the CPU. This waits for the device.
  [[nodiscard]] StateDict on_host() const;

  [[nodiscard]] bool contains(std::string_view name) const;
  [[nodiscard]] bool empty() const noexcept { return tensors_.empty() && values_.empty(); }
  [[nodiscard]] const NamedTensors& tensors() const noexcept { return tensors_; }
  [[nodiscard]] const std::map<std::string, Scalar, std::less<>>& values() const noexcept { return values_; }

 private:
  template <class T>
  const T& get(std::string_view name, const char* kind) const;

  NamedTensors tensors_;
  std::map<std::string, Scalar, std::less<>> values_;
};

/// Anything that saves and loads its state. No base class is needed.
template <class T>
concept Stateful = requires(T& object, const StateDict& state) {
  { object.save() } -> std::same_as<StateDict>;
  object.load(state);
};

}  // namespace kindling

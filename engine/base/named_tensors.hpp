#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <ATen/core/Tensor.h>

namespace kindling {

namespace detail {
/// Begins the name of a model's tensor that its forward pass changes, but that Python's `state_dict()` leaves out.
/// Weights from elsewhere lack such tensors.
inline constexpr const char* extra_state = "kindling_state.";
}  // namespace detail

struct NamedTensor {
  std::string name;
  at::Tensor tensor;
};

/// Tensors in order, each under a name of its own. They share memory with the tensors they were made from.
class NamedTensors {
 public:
  NamedTensors() = default;
  NamedTensors(std::initializer_list<NamedTensor> tensors);
  /// Names them "0", "1" and so on.
  NamedTensors(const std::vector<at::Tensor>& tensors);
  /// From `named_parameters()` or `named_buffers()`.
  template <class Dictionary>
    requires requires(const Dictionary& dictionary) { dictionary.begin()->key(); }
  NamedTensors(const Dictionary& dictionary) {
    for (const auto& item : dictionary) add(item.key(), item.value());
  }

  /// Throws if the name is taken.
  void add(std::string name, at::Tensor tensor);
  /// Throws if there is no such name.
  [[nodiscard]] const at::Tensor& operator[](std::string_view name) const;
  [[nodiscard]] bool contains(std::string_view name) const;

  /// Copies the values of `source` into these tensors. Changes nothing unless all names and shapes agree.
  void copy_from(const NamedTensors& source) const;

  [[nodiscard]] size_t size() const noexcept { return items_.size(); }
  [[nodiscard]] bool empty() const noexcept { return items_.empty(); }
  [[nodiscard]] auto begin() const noexcept { return items_.begin(); }
  [[nodiscard]] auto end() const noexcept { return items_.end(); }

 private:
  std::vector<NamedTensor> items_;
  std::map<std::string, size_t, std::less<>> index_;
};

namespace detail {
/// Throws if `into.copy_from(source)` would.
void require_fit(const NamedTensors& into, const NamedTensors& source);
}  // namespace detail

}  // namespace kindling

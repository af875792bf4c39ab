#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kindling::detail {

/// Numbers texts from 0, in the order in which they come.
class Dictionary {
 public:
  /// -1 if it is absent.
  [[nodiscard]] int32_t find(std::string_view text) const { return slots_[slot_of(text)]; }
  int32_t add(std::string_view text);
  [[nodiscard]] const std::vector<std::string>& texts() const noexcept { return texts_; }

 private:
  [[nodiscard]] size_t slot_of(std::string_view text) const;

  std::vector<std::string> texts_;
  std::vector<int32_t> slots_ = std::vector<int32_t>(16, -1);
};

}  // namespace kindling::detail

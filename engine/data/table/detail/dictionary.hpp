#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kindling::detail {

/// Numbers texts from 0, in the order in which they come.
class Dictionary {
 public:
  /// -1 if it is absent.
  [[nodiscard]] int32_t find(std::string_view text) const { return slots_[slot_of(text)]; }
  /// The same, but a text also matches what release 0.1.0 made of its bytes, which it decoded one letter at a time.
  [[nodiscard]] int32_t find_stored(std::string_view text) const;
  /// What `find_stored` finds, or else `text` itself.
  [[nodiscard]] std::string_view as_stored(std::string_view text) const;
  int32_t add(std::string_view text);
  [[nodiscard]] const std::vector<std::string>& texts() const noexcept { return texts_; }

 private:
  [[nodiscard]] size_t slot_of(std::string_view text) const;

  std::vector<std::string> texts_;
  std::vector<int32_t> slots_ = std::vector<int32_t>(16, -1);
  /// The first `indexed_` texts that are not ASCII, by their `windows_bytes`.
  mutable std::map<std::string, int32_t> by_bytes_;
  mutable size_t indexed_ = 0;
};

}  // namespace kindling::detail

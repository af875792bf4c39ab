#include <kindling/engine/data/table/detail/dictionary.hpp>

namespace kindling::detail {
size_t Dictionary::slot_of(std::string_view text) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>()(text) & mask;
  while (slots_[slot] >= 0 && texts_[slots_[slot]] != text) slot = (slot + 1) & mask;
  return slot;
}

int32_t Dictionary::add(std::string_view text) {
  const size_t slot = slot_of(text);
  if (slots_[slot] >= 0) return slots_[slot];
  const auto added = static_cast<int32_t>(texts_.size());
  texts_.emplace_back(text);
  slots_[slot] = added;
  if (2 * texts_.size() > slots_.size()) {
    slots_.assign(2 * slots_.size(), -1);
    for (int32_t code = 0; code <= added; ++code) slots_[slot_of(texts_[code])] = code;
  }
  return added;
}

}  // namespace kindling::detail

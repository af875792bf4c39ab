#include <kindling/engine/data/table/detail/dictionary.hpp>

#include <algorithm>

#include <kindling/engine/io/detail/text.hpp>

namespace kindling::detail {
namespace {

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](uint8_t c) { return c < 0x80; });
}

}  // namespace

int32_t Dictionary::find_stored(std::string_view text) const {
  if (const int32_t code = find(text); code >= 0 || is_ascii(text)) return code;
  for (; indexed_ < texts_.size(); ++indexed_) {
    if (!is_ascii(texts_[indexed_])) by_bytes_.emplace(windows_bytes(texts_[indexed_]), indexed_);
  }
  const std::string bytes = windows_bytes(text);
  const auto found = by_bytes_.find(bytes);
  return found != by_bytes_.end() ? found->second : find(bytes);
}

std::string_view Dictionary::as_stored(std::string_view text) const {
  const int32_t code = texts_.empty() || is_ascii(text) ? -1 : find_stored(text);
  return code < 0 ? text : texts_[code];
}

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

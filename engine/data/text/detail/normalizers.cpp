#include <kindling/engine/data/text/detail/normalizers.hpp>

#include <cstring>
#include <optional>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/text/detail/pattern.hpp>
#include <kindling/engine/data/text/detail/tokenizer_file.hpp>
#include <kindling/engine/data/text/detail/unicode.hpp>

namespace kindling::detail {
namespace {

[[noreturn]] void refuse_character_map() { throw InputError("the precompiled_charsmap is damaged"); }

std::string from_base64(std::string_view text) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  size_t bits = 0;
  size_t count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    if (digits.find(digit) == std::string_view::npos) refuse_character_map();
    bits = bits << 6 | digits.find(digit);
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

// SentencePiece's replacements: the size of a trie in four bytes, the trie as a double array, and then the texts that
// its leaves point to, each with a NUL at its end.
class CharacterMap {
 public:
  explicit CharacterMap(const std::string& bytes) {
    uint32_t size = 0;
    if (bytes.size() >= sizeof size) std::memcpy(&size, bytes.data(), sizeof size);
    if (size < sizeof size || size > bytes.size() - sizeof size) refuse_character_map();
    units_.resize(size / sizeof size);
    std::memcpy(units_.data(), bytes.data() + sizeof size, units_.size() * sizeof size);
    texts_ = bytes.substr(sizeof size + size);
  }

  // As `tokenizers` does it: a short grapheme is replaced whole, even if only its beginning is in the trie.
  std::string operator()(std::string_view text) const {
    std::string result;
    for_each_grapheme(text, [&](std::string_view grapheme) {
      if (const auto whole = grapheme.size() < 6 ? find(grapheme) : std::nullopt) {
        result += *whole;
        return;
      }
      while (!grapheme.empty()) {
        const std::string_view character = take_character(grapheme);
        result += find(character).value_or(character);
      }
    });
    require_utf8(result);
    return result;
  }

 private:
  [[nodiscard]] uint32_t unit_at(uint32_t place) const {
    if (place >= units_.size()) refuse_character_map();
    return units_[place];
  }

  // What stands for the shortest beginning of `key` that the trie has.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const {
    constexpr uint32_t value_flag = 1U << 31;
    const auto offset_in = [](uint32_t unit) { return unit >> 10 << ((unit & 1U << 9) >> 6); };
    uint32_t place = offset_in(units_.front());
    for (const uint8_t byte : key) {
      const uint32_t unit = unit_at(place ^= byte);
      if (byte == 0 || (unit & (value_flag | 0xffU)) != byte) break;
      place ^= offset_in(unit);
      if ((unit & 1U << 8) == 0) continue;
      const uint32_t start = unit_at(place) & ~value_flag;
      if (start >= texts_.size()) refuse_character_map();
      return texts_.c_str() + start;
    }
    return std::nullopt;
  }

  std::vector<uint32_t> units_;
  std::string texts_;
};

Normalizer replacing(const std::string& expression, const std::string& content) {
  const Pattern pattern(expression);
  if (pattern.may_match_nothing()) refuse_component("normalizer", "Replace, with a pattern that may match no text,");
  return [pattern, content](std::string_view text) {
    std::string result;
    pattern.split(text, [&](std::string_view piece, bool is_match) {
      result += is_match ? content : piece;
      if (result.size() > 16 * text.size() + (1 << 20)) throw InputError("the normalizer Replace makes too much text");
    });
    return result;
  };
}

void add_bert_normalizers(const nlohmann::json& part, std::vector<Normalizer>& steps) {
  const bool lowers = part.at("lowercase");
  if (part.at("clean_text")) steps.emplace_back(without_controls);
  if (part.at("handle_chinese_chars")) steps.emplace_back(with_ideographs_apart);
  if (part.at("strip_accents").is_null() ? lowers : part.at("strip_accents").get<bool>())
    steps.emplace_back([](std::string_view text) { return without_marks(normal_form(text, "NFD"), /*all=*/false); });
  if (lowers) steps.emplace_back(lower_case);
}

}  // namespace

void add_normalizers(const nlohmann::json& part, std::vector<Normalizer>& steps) {
  const std::string type = part.at("type");
  if (type == "BertNormalizer") {
    add_bert_normalizers(part, steps);
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    steps.emplace_back([type](std::string_view text) { return normal_form(text, type); });
  } else if (type == "Lowercase") {
    steps.emplace_back(lower_case);
  } else if (type == "StripAccents") {
    steps.emplace_back([](std::string_view text) { return without_marks(text, /*all=*/true); });
  } else if (type == "Precompiled") {
    steps.emplace_back(CharacterMap(from_base64(part.at("precompiled_charsmap").get<std::string>())));
  } else if (type == "Replace") {
    steps.push_back(replacing(expression_of(part.at("pattern")), part.at("content")));
  } else if (type == "Nmt") {
    steps.push_back(replacing(R"([\x01-\x08\x0b\x0e-\x1f\x7f\x8f\x9f])", ""));
    steps.push_back(replacing(R"([\t\n\f\r\x{1680}\x{200b}-\x{200f}\x{2028}\x{2029}\x{2581}\x{feff}\x{fffd}])", " "));
  } else if (type == "Prepend") {
    steps.emplace_back([front = part.at("prepend").get<std::string>()](std::string_view text) {
      return text.empty() ? "" : front + std::string(text);
    });
  } else if (type == "Strip") {
    if (part.at("strip_left")) steps.emplace_back([](auto text) { return std::string(without_leading_spaces(text)); });
    if (part.at("strip_right"))
      steps.emplace_back([](auto text) { return std::string(without_trailing_spaces(text)); });
  } else {
    refuse_component("normalizer", type);
  }
}

}  // namespace kindling::detail

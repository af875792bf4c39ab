#include <kindling/engine/data/text/detail/subwords.hpp>

#include <algorithm>
#include <array>
#include <limits>
#include <queue>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/text/detail/unicode.hpp>

namespace kindling::detail {
namespace {

int32_t id_in(const Vocabulary& vocabulary, const std::string& token) {
  const auto found = vocabulary.find(token);
  if (found == vocabulary.end()) throw InputError("the vocabulary lacks the token \"", token, '"');
  return found->second;
}

struct WordPiece {
  void operator()(std::string_view word, TokenIds& ids) const {
    const size_t ids_before = ids.size();
    const int64_t characters = std::ssize(word) - std::ranges::count_if(word, continues_character);
    if (characters > max_characters) return ids.push_back(unknown);
    for (std::string_view rest = word; !rest.empty();) {
      size_t length = std::min(rest.size(), longest_token);
      std::string piece = (rest.size() < word.size() ? continuation : "") + std::string(rest.substr(0, length));
      for (; length > 0 && !vocabulary.contains(piece); --length) piece.pop_back();
      if (length == 0) {
        ids.resize(ids_before);
        return ids.push_back(unknown);
      }
      ids.push_back(vocabulary.at(piece));
      rest.remove_prefix(length);
    }
  }

  int32_t unknown;
  std::string continuation;
  int64_t max_characters;
  size_t longest_token;
  Vocabulary vocabulary;
};

// Printable bytes stand for themselves, and the others take the characters from U+0100 on.
constexpr std::array<char32_t, 256> byte_letters = [] {
  std::array<char32_t, 256> letters{};
  for (char32_t byte = 0, spare = 256; byte < 256; ++byte)
    letters.at(byte) = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad) ? byte : spare++;
  return letters;
}();

// A token for each byte of a word.
WordEncoder byte_by_byte(const nlohmann::json& model, const Vocabulary& vocabulary) {
  std::array<int32_t, 256> byte_ids{};
  for (size_t byte = 0; byte < byte_ids.size(); ++byte) {
    std::string letter;
    append_utf8(byte_letters.at(byte), letter);
    const auto unknown = model.find("unk_token");
    if (!vocabulary.contains(letter) && unknown != model.end() && unknown->is_string()) letter = *unknown;
    byte_ids.at(byte) = vocabulary.contains(letter) ? vocabulary.at(letter) : -1;
  }
  return [byte_ids](std::string_view word, TokenIds& ids) {
    for (const uint8_t byte : word) {
      if (byte_ids.at(byte) >= 0) ids.push_back(byte_ids.at(byte));
    }
  };
}

// A token for each character. As in `tokenizers`, an unknown one waits for the next that the vocabulary has.
WordEncoder letter_by_letter(const nlohmann::json& model, const Vocabulary& vocabulary) {
  const bool has_unknown = model.contains("unk_token") && !model.at("unk_token").is_null();
  return [vocabulary, unknown = has_unknown ? id_in(vocabulary, model.at("unk_token")) : -1,
          bytes = ByteFallback(vocabulary, model.value("byte_fallback", false)),
          fuses = model.value("fuse_unk", false)](std::string_view word, TokenIds& ids) {
    bool is_waiting = false;
    while (!word.empty()) {
      const std::string letter(take_character(word));
      if (const auto found = vocabulary.find(letter); found != vocabulary.end()) {
        if (std::exchange(is_waiting, false)) ids.push_back(unknown);
        ids.push_back(found->second);
      } else if (!bytes.spell(letter, ids) && unknown >= 0 && std::exchange(is_waiting, true) && !fuses) {
        ids.push_back(unknown);
      }
    }
    if (is_waiting) ids.push_back(unknown);
  };
}

class BytePairs {
 public:
  BytePairs(const nlohmann::json& model, const Vocabulary& vocabulary, bool is_byte_level)
      : spell_((is_byte_level ? byte_by_byte : letter_by_letter)(model, vocabulary)) {
    int32_t rank = 0;
    for (const nlohmann::json& merge : model.at("merges")) {
      // Older files have "a b", and newer ones ["a", "b"].
      const std::string both = merge.is_string() ? merge.get<std::string>() : "";
      const std::string left = merge.is_string() ? both.substr(0, both.find(' ')) : merge.at(0).get<std::string>();
      const std::string right = merge.is_string() ? both.substr(both.find(' ') + 1) : merge.at(1).get<std::string>();
      merges_[key_of(id_in(vocabulary, left), id_in(vocabulary, right))] = {rank++, id_in(vocabulary, left + right)};
    }
    if (!model.value("ignore_merges", false)) return;
    for (const auto& [token, id] : vocabulary) whole_words_[is_byte_level ? bytes_of_token(token) : token] = id;
  }

  void operator()(std::string_view word, TokenIds& ids) const {
    if (const auto whole = whole_words_.find(std::string(word)); whole != whole_words_.end())
      return ids.push_back(whole->second);
    const size_t first = ids.size();
    spell_(word, ids);
    std::vector<Symbol> symbols(ids.size() - first);
    for (int32_t place = 0; place < std::ssize(symbols); ++place)
      symbols[place] = {ids[first + place], place - 1, place + 1};
    ids.resize(first);
    if (!symbols.empty()) symbols.back().next = none;
    merge_all(symbols);
    for (const Symbol& symbol : symbols) {
      if (symbol.id != none) ids.push_back(symbol.id);
    }
  }

 private:
  static constexpr int32_t none = -1;

  struct Merge {
    int32_t rank;
    int32_t id;
  };
  // In a linked list. One that was merged into its left neighbour has no id.
  struct Symbol {
    int32_t id;
    int32_t previous;
    int32_t next;
  };

  static uint64_t key_of(int32_t left, int32_t right) { return static_cast<uint64_t>(left) << 32 | right; }

  [[nodiscard]] const Merge* merge_at(const std::vector<Symbol>& symbols, int32_t place) const {
    if (place == none || symbols[place].id == none || symbols[place].next == none) return nullptr;
    const auto found = merges_.find(key_of(symbols[place].id, symbols[symbols[place].next].id));
    return found == merges_.end() ? nullptr : &found->second;
  }

  // A queue, so that a word of a million letters does not take a million passes.
  void merge_all(std::vector<Symbol>& symbols) const {
    using RankAndPlace = std::pair<int32_t, int32_t>;
    std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> queue;
    const auto consider = [&](int32_t place) {
      if (const Merge* merge = merge_at(symbols, place)) queue.emplace(merge->rank, place);
    };
    for (int32_t place = 0; place < std::ssize(symbols); ++place) consider(place);
    while (!queue.empty()) {
      const auto [rank, place] = queue.top();
      queue.pop();
      const Merge* merge = merge_at(symbols, place);
      if (merge == nullptr || merge->rank != rank) continue;  // An earlier merge has changed this pair.
      Symbol& left = symbols[place];
      Symbol& right = symbols[left.next];
      left = {merge->id, left.previous, right.next};
      right.id = none;
      if (left.next != none) symbols[left.next].previous = place;
      consider(left.previous);
      consider(place);
    }
  }

  WordEncoder spell_;
  std::unordered_map<uint64_t, Merge> merges_;
  /// Empty unless a word that is in the vocabulary needs no merging.
  Vocabulary whole_words_;
};

}  // namespace

ByteFallback::ByteFallback(const Vocabulary& vocabulary, bool is_on) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  for (size_t byte = 0; byte < ids_.size(); ++byte) {
    const auto found = vocabulary.find({'<', '0', 'x', digits[byte / 16], digits[byte % 16], '>'});
    ids_.at(byte) = is_on && found != vocabulary.end() ? found->second : -1;
  }
}

bool ByteFallback::spell(std::string_view text, TokenIds& ids) const {
  if (std::ranges::any_of(text, [this](uint8_t byte) { return ids_.at(byte) < 0; })) return false;
  for (const uint8_t byte : text) ids.push_back(ids_.at(byte));
  return true;
}

WordEncoder word_piece(const nlohmann::json& model, Vocabulary vocabulary) {
  const int32_t unknown = id_in(vocabulary, model.at("unk_token"));
  const nlohmann::json& limit = model.at("max_input_chars_per_word");
  size_t longest = 0;
  for (const auto& entry : vocabulary) longest = std::max(longest, entry.first.size());
  return WordPiece{unknown, model.at("continuing_subword_prefix"),
                   limit.is_null() ? std::numeric_limits<int64_t>::max() : limit.get<int64_t>(), longest,
                   std::move(vocabulary)};
}

WordEncoder byte_pairs(const nlohmann::json& model, const Vocabulary& vocabulary, bool is_byte_level) {
  std::vector<const char*> refused{"dropout", "continuing_subword_prefix", "end_of_word_suffix"};
  if (is_byte_level) refused.insert(refused.end(), {"byte_fallback", "fuse_unk"});
  for (const char* option : refused) {
    const auto value = model.find(option);
    if (value == model.end() || value->is_null()) continue;
    if (value->is_string() ? !value->get<std::string>().empty() : *value != false && *value != 0)
      throw InputError("the model BPE is not supported with \"", option, '"');
  }
  return BytePairs(model, vocabulary, is_byte_level);
}

std::string bytes_of_token(std::string_view token) {
  std::string bytes;
  for (const char32_t letter : code_points(token)) {
    const auto found = std::ranges::find(byte_letters, letter);
    if (found == byte_letters.end()) return std::string(token);
    bytes += static_cast<char>(found - byte_letters.begin());
  }
  return bytes;
}

}  // namespace kindling::detail

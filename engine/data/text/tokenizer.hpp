#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kindling {

using TokenIds = std::vector<int32_t>;

/// Turns text into the ids that Hugging Face's `tokenizers` gives. Several threads may use one at the same time.
class Tokenizer {
 public:
  static constexpr size_t max_file_bytes = size_t{1} << 27;

  enum class Reading {
    exact,
    /// Only for the runs that releases up to 0.2.0 stored, whose models have learned these ids. It ignores unknown keys
    /// and what is new in format 2.0, and gives regular expressions to PCRE2 as they are.
    lenient,
  };

  /// A part of the row that two texts make: a special token, or else one of the texts.
  struct Piece {
    int32_t id;
    int32_t type_id = 0;
  };
  static constexpr int32_t first_text = -1;
  static constexpr int32_t second_text = -2;

  /// From the content of a tokenizer.json. Throws an InputError that names anything in it that is not supported.
  explicit Tokenizer(const std::string& json, Reading reading = Reading::exact);

  /// Reads a tokenizer.json, or the one in a folder.
  [[nodiscard]] static Tokenizer load(const std::filesystem::path& path);

  /// Appends the ids of UTF-8 text. It neither pads nor truncates, and adds no special tokens.
  void encode(std::string_view text, TokenIds& ids) const;
  /// One token as UTF-8, with U+FFFD for a part of a character. Empty for an id that has none.
  [[nodiscard]] std::string decode(int32_t id) const;

  /// The special tokens around a text that is to be classified, such as [CLS] and [SEP].
  TokenIds prefix;
  TokenIds suffix;
  /// Empty if the file's template has no form for two texts.
  std::vector<Piece> pair{{first_text}, {second_text, 1}};
  /// The id in the file's "padding". Failing that it is a guess: [PAD] or the like, or else `end_of_text`, or else 0.
  int32_t padding = 0;
  bool is_padding_guessed = true;
  /// What separates documents, if the vocabulary has such a token.
  std::optional<int32_t> end_of_text;
  /// The highest id, plus 1.
  int64_t size = 0;

 private:
  struct Stages;

  std::shared_ptr<const Stages> stages_;
};

}  // namespace kindling

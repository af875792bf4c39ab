#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/data/table/table_encoding.hpp>
#include <kindling/engine/data/text/tokenizer.hpp>

namespace kindling {

/// What is to be learned from a text, and so what its target is.
enum class TextTask : uint8_t {
  next_token,
  label,
  number,
  /// A label for each word.
  tags,
  /// An answer that follows its prompt in one row of tokens.
  answer,
  /// An answer for the decoder of an encoder-decoder.
  decoder_answer,
  /// The text is a list of messages, of which the assistant's count.
  chat,
};

namespace detail {

class TextLoader;

struct ChatSettings {
  /// The template, and the variables such as "eos_token" that it may use.
  std::string source{};
  std::map<std::string, std::string> tokens{};
  /// A template that asks for the date always gets this one, which is as for `jinja::call_function`.
  int64_t now = 0;
};

}  // namespace detail

/// All that decides which rows a text file gives. Most of it is as in TextOptions.
struct TextSettings {
  /// The content of the tokenizer.json.
  std::string tokenizer;
  TextTask task = TextTask::next_token;
  std::string text_column;
  std::string pair_column{};
  std::string target_column;
  std::vector<std::string> id_columns;
  std::string encoding;
  int64_t max_length = 0;
  std::vector<std::string> classes{};
  std::vector<std::string> tag_names{};
  /// The id that rows are padded with. Without it, the tokenizer's guess serves.
  std::optional<int32_t> padding{};
  /// The id that ends an answer.
  int32_t end_token = 0;
  detail::ChatSettings chat{};
  /// Whether the tokenizer has `Tokenizer::Reading::exact`.
  bool is_tokenizer_exact = true;
  std::vector<std::string> columns{};
  LabelCase label_case = LabelCase::automatic;
  std::optional<std::vector<std::string>> missing{};
  bool quotes_span_lines = false;

  [[nodiscard]] bool has_classes() const { return task == TextTask::label || task == TextTask::tags; }
  [[nodiscard]] bool has_answers() const {
    return task == TextTask::answer || task == TextTask::decoder_answer || task == TextTask::chat;
  }
};

/// What `read_text` has fitted. It turns further text into the same ragged columns: "input", "attention_mask" and
/// "token_type_ids".
class TextEncoding {
 public:
  static constexpr const char* mask = "attention_mask";
  /// Words that are to be tagged also get this column: the place of each one's first token, or -1 if it has none.
  static constexpr const char* word_places = "word_places";

  explicit TextEncoding(TextSettings settings);

  /// Hands a file's rows to `take` in order, a bounded number at a time, but all at once with next-token targets. Words
  /// that are to be tagged have their cells for each word.
  void read(const Shards& path, const TableReadOptions& options,
            const std::function<void(const TableChunk&)>& take) const;
  /// The columns whose cells `read` returns for that file. For tags, the last two are "row" and "word".
  [[nodiscard]] std::vector<std::string> id_columns_in(const Shards& path) const;
  /// The rows of these texts, each of which needs its pair if there is a `pair_column`. A text that is too long keeps
  /// its beginning, or for the next token its end.
  [[nodiscard]] Dataset encode(const std::vector<std::string>& texts, const std::vector<std::string>& pairs = {}) const;

  [[nodiscard]] int32_t padding() const noexcept { return settings_.padding.value_or(tokenizer_.padding); }
  [[nodiscard]] const TextSettings& settings() const noexcept { return settings_; }
  [[nodiscard]] const Tokenizer& tokenizer() const noexcept { return tokenizer_; }

  [[nodiscard]] nlohmann::json to_json() const;
  [[nodiscard]] static TextEncoding from_json(const nlohmann::json& saved);

 private:
  friend class detail::TextLoader;

  TextSettings settings_;
  Tokenizer tokenizer_;
};

}  // namespace kindling

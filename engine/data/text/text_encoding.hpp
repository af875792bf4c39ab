#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <kindling/engine/data/table/table_encoding.hpp>
#include <kindling/engine/data/text/tokenizer.hpp>

namespace kindling {

namespace detail {
class TextLoader;
struct TextDialect;
}  // namespace detail

/// All that decides which rows a text file gives. Most of it is as in TextOptions.
struct TextSettings {
  /// The content of the tokenizer.json.
  std::string tokenizer;
  std::string text_column;
  /// Empty for next-token prediction.
  std::string target_column;
  std::vector<std::string> id_columns;
  std::string encoding;
  int64_t max_length = 0;
  std::vector<std::string> classes{};
  /// The id that rows are padded with. Without it, the tokenizer's guess serves.
  std::optional<int32_t> padding{};
  /// Whether the tokenizer has `Tokenizer::Reading::exact`.
  bool is_tokenizer_exact = true;
  std::vector<std::string> columns{};
  LabelCase label_case = LabelCase::automatic;
  std::optional<std::vector<std::string>> missing{};
  bool quotes_span_lines = false;
};

/// What `read_text` has fitted. It turns further text into the same columns: "input", "attention_mask" and
/// "token_type_ids", each padded to `max_length`.
class TextEncoding {
 public:
  static constexpr const char* mask = "attention_mask";

  explicit TextEncoding(TextSettings settings);

  /// Hands a file's rows to `take` in order, a bounded number at a time, but all at once with next-token targets.
  void read(const std::filesystem::path& path, const TableReadOptions& options,
            const std::function<void(const TableChunk&)>& take) const;
  /// The columns whose cells `read` returns for that file.
  [[nodiscard]] std::vector<std::string> id_columns_in(const std::filesystem::path& path) const;
  /// A row for each text. A text that is too long keeps its beginning for a classifier, and otherwise its end.
  [[nodiscard]] Dataset encode(const std::vector<std::string>& texts) const;

  [[nodiscard]] int32_t padding() const noexcept { return settings_.padding.value_or(tokenizer_.padding); }
  [[nodiscard]] bool classifies() const noexcept { return !settings_.target_column.empty(); }
  [[nodiscard]] const TextSettings& settings() const noexcept { return settings_; }
  [[nodiscard]] const Tokenizer& tokenizer() const noexcept { return tokenizer_; }

  [[nodiscard]] nlohmann::json to_json() const;
  [[nodiscard]] static TextEncoding from_json(const nlohmann::json& saved);

 private:
  friend class detail::TextLoader;
  class Rows;

  /// For classification: the rows that have a label. If there are no classes yet, this file's become them.
  [[nodiscard]] Dataset fit_labelled(const std::filesystem::path& path, const detail::TextDialect& dialect,
                                     std::vector<std::string>& notes);
  /// For next-token prediction: the whole file's tokens, and those cut into rows.
  [[nodiscard]] TokenIds tokens_of(const std::filesystem::path& path, const detail::TextDialect& dialect) const;
  [[nodiscard]] Dataset windows(std::span<const int32_t> tokens, const std::filesystem::path& origin) const;
  /// Adds one text as a row, cut to `max_length`.
  void add_text(std::string_view text, Rows& rows) const;
  /// Hands on the text, the label and the line of each row that has a label, and warns of the others.
  void read_labelled(const std::filesystem::path& path, const detail::TextDialect& dialect,
                     const std::function<void(const std::string&, std::string, int64_t)>& take) const;
  [[nodiscard]] int64_t class_of(const std::string& label, const std::filesystem::path& path, int64_t line) const;
  /// The classes that these labels make, each of which comes with its first line.
  [[nodiscard]] std::vector<std::string> classes_among(const std::map<std::string, int64_t>& labels,
                                                       const std::filesystem::path& path) const;
  void set_classes(std::vector<std::string> classes);

  TextSettings settings_;
  Tokenizer tokenizer_;
  /// By `label_key`.
  std::map<std::wstring, int64_t> class_numbers_;
};

}  // namespace kindling

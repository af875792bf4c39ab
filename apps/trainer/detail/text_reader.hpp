#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <kindling/apps/trainer/detail/text_files.hpp>
#include <kindling/apps/trainer/input_reader.hpp>
#include <kindling/engine/data/detail/text/tokenizer.hpp>

namespace kindling::trainer::detail {

/// All that decides which rows a text file gives.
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
  /// False in the runs of releases up to 0.2.0.
  bool is_tokenizer_exact = true;
  /// As in TableOptions.
  std::vector<std::string> columns{};
  LabelCase label_case = LabelCase::automatic;
  /// The labels that stand for none. Nothing if the user has not said.
  std::optional<std::vector<std::string>> missing{};
};

/// Turns text into the columns "input", "attention_mask" and "token_type_ids", each padded to `max_length`.
class TextReader final : public InputReader {
 public:
  static constexpr const char* mask = "attention_mask";

  explicit TextReader(TextSettings settings);
  static std::shared_ptr<const InputReader> from_json(const nlohmann::json& saved);

  [[nodiscard]] std::string type() const override { return "text"; }
  [[nodiscard]] nlohmann::json save() const override;
  void read(const Input& input, const std::function<void(const InputChunk&)>& take) const override;
  [[nodiscard]] std::vector<std::string> id_names(const Input& input) const override;
  [[nodiscard]] Dataset encode(const std::vector<TableRecord>& records) const override;

  /// For classification: the rows that have a label. If there are no classes yet, this file's become them.
  [[nodiscard]] Dataset fit_labelled(const std::filesystem::path& path, const TextDialect& dialect,
                                     std::vector<std::string>& notes);
  /// For next-token prediction: the whole file's tokens, and those cut into rows. Their targets are yet to be shifted.
  [[nodiscard]] kindling::detail::TokenIds tokens_of(const std::filesystem::path& path,
                                                     const TextDialect& dialect) const;
  [[nodiscard]] Dataset windows(std::span<const int32_t> tokens, const std::filesystem::path& origin) const;

  void set_padding(std::optional<int32_t> id) noexcept { settings_.padding = id; }
  [[nodiscard]] int32_t padding() const noexcept { return settings_.padding.value_or(tokenizer_.padding); }
  [[nodiscard]] bool classifies() const noexcept { return !settings_.target_column.empty(); }
  [[nodiscard]] const TextSettings& settings() const noexcept { return settings_; }
  [[nodiscard]] const kindling::detail::Tokenizer& tokenizer() const noexcept { return tokenizer_; }

 private:
  class Rows;

  /// Adds one text as a row, cut to `max_length`.
  void add_text(std::string_view text, Rows& rows) const;
  /// Hands on the text, the label and the line of each row that has a label, and warns of the others.
  void read_labelled(const std::filesystem::path& path, const TextDialect& dialect,
                     const std::function<void(const std::string&, std::string, int64_t)>& take) const;
  [[nodiscard]] int64_t class_of(const std::string& label, const std::filesystem::path& path, int64_t line) const;
  /// The classes that these labels make, each of which comes with its first line.
  [[nodiscard]] std::vector<std::string> classes_among(const std::map<std::string, int64_t>& labels,
                                                       const std::filesystem::path& path) const;
  void set_classes(std::vector<std::string> classes);

  TextSettings settings_;
  kindling::detail::Tokenizer tokenizer_;
  /// By `label_key`.
  std::map<std::wstring, int64_t> class_numbers_;
};

}  // namespace kindling::trainer::detail

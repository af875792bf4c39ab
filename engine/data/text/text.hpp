#pragma once

#include <kindling/engine/data/text/text_encoding.hpp>

namespace kindling {

struct TextOptions {
  /// A Hugging Face tokenizer.json, or its folder.
  std::filesystem::path tokenizer;
  /// By default `label` if there is a target, and otherwise `next_token`.
  std::optional<TextTask> task{};
  /// The columns with the texts, words, prompts or messages, and with the second texts of pairs.
  std::string text = "text";
  std::string text_pair{};
  /// The column with the labels, numbers, tags or answers.
  std::string target{};
  /// What the tags 0, 1 and so on stand for.
  std::vector<std::string> tag_names{};
  /// Columns whose cells `TextEncoding::read` returns with the rows.
  std::vector<std::string> id{};
  int64_t max_length = 128;
  /// The token that rows are padded with. `pad_token` wins over the id. By default, it is the one that the tokenizer's
  /// files name, or else `Tokenizer::padding`.
  std::optional<std::string> pad_token{};
  std::optional<int32_t> pad_token_id{};

  /// Shares of the text. A file of its own takes the place of a share.
  double validation = 0.2;
  double test = 0;
  Shards validation_path{};
  Shards test_path{};
  uint64_t seed = 0;

  /// The labels that stand for none. By default NA, null and the like, which are an error among words.
  std::optional<std::vector<std::string>> missing{};
  // As in TableOptions.
  LabelCase label_case = LabelCase::automatic;
  std::string encoding{};
  std::vector<std::string> columns{};
  bool quotes_span_lines = false;
};

struct TextData {
  /// Each has the encoding's columns and "target", in which -100 does not count. Where a token's target is the next
  /// token, "labels" has the tokens unshifted, as Hugging Face's models take them.
  Dataset train;
  Dataset validation;
  Dataset test;
  TextEncoding encoding;
  /// Messages that say how the data was preprocessed, one line each.
  std::vector<std::string> notes;
};

/// Reads a CSV, JSON Lines, Parquet or plain text file, tokenizes it, and splits it. If an encoding is `fitted`
/// already, it takes the place of the options other than the splits and the format of the files.
[[nodiscard]] TextData read_text(const Shards& path, const TextOptions& options, const TextEncoding* fitted = nullptr);

}  // namespace kindling

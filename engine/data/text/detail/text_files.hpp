#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <kindling/engine/data/detail/shard_list.hpp>

// The files that hold text. Any but Parquet may be gzipped.
namespace kindling::detail {

enum class TextFormat { plain, table, json_lines };

/// As in TableOptions.
struct TextDialect {
  std::string encoding{};
  std::vector<std::string> columns{};
  bool quotes_span_lines = false;
};

/// A table for Parquet. Otherwise by the extension: .csv and .tsv; .jsonl, .ndjson and .json; or else
/// `otherwise`. Throws if the files differ in it.
[[nodiscard]] TextFormat text_format_of(const ShardList& files, TextFormat otherwise);

/// All the text as UTF-8, with "\n" for each line break. Each file begins a line.
[[nodiscard]] std::string read_plain_text(const ShardList& files, const std::string& encoding);

[[nodiscard]] std::string with_plain_line_breaks(std::string_view text);

struct TextColumns {
  std::vector<std::string> names;
  /// How many of the first must be in the file. A cell that is not there is empty.
  size_t required = 1;
  /// How many of the first may hold lists or objects, which then come as JSON.
  size_t nested = 0;
  /// As for a TableReader.
  bool keeps_empty_rows = false;
};

/// Hands on the cells of these columns for each row, with its line as `ShardList::line_in` numbers it. In plain text,
/// each line is a row of one cell.
void read_text_rows(const ShardList& files, TextFormat format, const TextDialect& dialect, const TextColumns& columns,
                    const std::function<void(std::vector<std::string>& cells, int64_t line)>& take);

}  // namespace kindling::detail

#pragma once

#include <map>

#include <kindling/engine/data/table/detail/cells.hpp>
#include <kindling/engine/data/text/detail/text_files.hpp>
#include <kindling/engine/data/text/tasks/detail/chat.hpp>
#include <kindling/engine/data/text/tasks/detail/token_rows.hpp>

namespace kindling::detail {

/// Makes rows of tokens from the rows of files, or from texts in memory.
class TextRowReader {
 public:
  /// `encoding` must outlive it. With targets, a row that has none is left out.
  TextRowReader(const TextEncoding& encoding, bool with_targets);

  /// Calls `after_row` after each of the file's rows, and in the end warns of those that it has left out.
  void read(const Shards& path, const TextDialect& dialect, const std::function<void()>& after_row = [] {});
  /// `cells` are a row's text or texts, and then its target or else the cells that come back with it.
  void add(const std::vector<std::string>& cells, int64_t line);

  /// The rows since the last `take`.
  [[nodiscard]] int64_t size() const { return ids_.rows(); }
  [[nodiscard]] TableChunk take();

  /// The classes that the labels so far make.
  [[nodiscard]] std::vector<std::string> classes() const;

  /// Of all rows so far.
  int64_t cut_rows = 0;
  int64_t empty_texts = 0;

 private:
  struct LeftOut {
    int64_t rows = 0;
    int64_t first_line = 0;

    void note(int64_t line) { first_line = rows++ == 0 ? line : first_line; }
  };

  [[nodiscard]] std::string origin_of(int64_t line) const {
    return files_->shards().string() + ": " + files_->place(line);
  }
  void add_example(Example example);
  void add_to_predict(const std::vector<std::string>& cells);
  void add_labelled(const std::vector<std::string>& cells, int64_t line);
  void add_tagged(const std::vector<std::string>& cells, int64_t line);
  void add_answered(Example example, int64_t line);
  [[nodiscard]] Example text_of(const std::vector<std::string>& cells) const;
  [[nodiscard]] float number_in(std::string_view cell);
  /// Its number in the order in which labels have come.
  [[nodiscard]] int32_t code_of(std::string label, int64_t line);
  void turn_codes_into_classes();

  const TextSettings& settings_;
  /// Those that `read` was given.
  std::optional<ShardList> files_;
  bool with_targets_;
  int32_t padding_;
  Examples examples_;
  std::optional<ChatFormat> chat_;
  MissingWords is_missing_;

  TokenStore ids_;
  /// A row of codes, tokens or places for each row of ids.
  TokenStore labels_;
  std::vector<float> numbers_;
  std::vector<int64_t> first_parts_;
  std::vector<std::vector<std::string>> returned_cells_;
  int64_t texts_ = 0;

  std::map<std::string, int32_t> codes_;
  /// By code: the label, and its first line.
  std::vector<std::string> labels_seen_;
  std::vector<int64_t> first_lines_;
  LeftOut unlabelled_;
  LeftOut cut_off_;
  /// A message about a word such as "NA", which is an error if some labels are words.
  std::string doubt_;
  char decimal_mark_ = 0;
};

}  // namespace kindling::detail

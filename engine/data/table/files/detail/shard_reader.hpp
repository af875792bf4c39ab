#pragma once

#include <kindling/engine/data/detail/shard_list.hpp>
#include <kindling/engine/data/table/files/detail/table_reader.hpp>

namespace kindling::detail {

/// Streams several tables as one. Their columns are matched by name, and those that folders give come last. Its lines
/// are as `ShardList::line_in` numbers them.
class ShardReader final : public TableReader {
 public:
  /// Reads all headers, and throws for a shard whose columns are not the first one's.
  ShardReader(ShardList list, CsvHints hints);

  [[nodiscard]] std::string_view kind_of(size_t column) const override { return kinds_[column].name; }
  [[nodiscard]] bool may_hold_dates(size_t column) const override { return kinds_[column].may_hold_dates; }
  /// Throws if the shards disagree on the type of one of these columns.
  void select(const std::vector<size_t>& columns, const std::vector<size_t>& numeric,
              const MissingWords& is_missing) override;
  void decode_ahead(int64_t rows) override { reader_->decode_ahead(rows); }
  bool next() override;
  [[nodiscard]] std::string place(int64_t line) const override { return list_.place(line, unit_); }

 private:
  struct Kind {
    std::string name;
    bool may_hold_dates = true;
    /// The first shard that has given it a kind, and a message if a later one gives it another.
    size_t shard = 0;
    std::string conflict{};
  };

  /// For each column: its place in that shard, or nothing if a folder gives it.
  [[nodiscard]] std::vector<std::optional<size_t>> places_in(const TableReader& reader, size_t shard) const;
  void note_kinds(const TableReader& reader, size_t shard);
  void open(size_t shard);

  ShardList list_;
  CsvHints hints_;
  std::string_view unit_;
  std::vector<std::string> first_header_;
  std::vector<Kind> kinds_;

  // What was selected.
  std::vector<size_t> selected_;
  std::vector<size_t> numeric_;
  MissingWords is_missing_{{}};
  /// The first decimal mark that a shard has shown. Only the thread in `next` uses it.
  char shown_decimal_ = 0;

  // The shard that is open.
  size_t shard_ = 0;
  std::unique_ptr<TableReader> reader_;
  /// For each selected column that the shard has: its places here and there.
  std::vector<std::pair<size_t, size_t>> copied_;
  std::vector<std::string> partition_values_;
  std::vector<std::string_view> views_;
};

}  // namespace kindling::detail

#include <kindling/engine/data/table/files/detail/shard_reader.hpp>

#include <algorithm>

namespace kindling::detail {

ShardReader::ShardReader(ShardList list, CsvHints hints)
    : TableReader(list.shards().string(), hints), list_(std::move(list)), hints_(std::move(hints)) {
  const bool are_parquet = is_parquet(list_.files().front());
  unit_ = are_parquet ? "row" : "line";
  reader_ = open_table_file(list_.files().front(), hints_);
  header_line_ = reader_->header_line();
  first_line_ = reader_->first_line();
  delimiter_ = reader_->delimiter();
  first_header_ = reader_->header();
  for (const std::string& name : first_header_) add_column(name);
  // One partition of a data set has a column if that is asked for, as by a run that was trained on all of them.
  std::vector<std::string> partitions = list_.partition_columns();
  std::ranges::copy_if(hints_.names, std::back_inserter(partitions),
                       [&](const std::string& name) { return list_.partition_value(0, name).has_value(); });
  for (const std::string& name : partitions) {
    if (!has_column(name)) add_column(name);
  }
  kinds_.resize(header().size());
  note_kinds(*reader_, 0);
  for (size_t shard = 1; shard < list_.files().size(); ++shard) {
    const std::filesystem::path& file = list_.files()[shard];
    if (has_pipe(file)) fail(list_.name_of(shard), " is a pipe, which cannot be one of several shards");
    const auto reader = open_table_file(file, hints_);
    if (is_parquet(file) != are_parquet)
      fail("only one of ", list_.name_of(0), " and ", list_.name_of(shard), " is a Parquet file");
    note_kinds(*reader, shard);
  }
  views_.resize(header().size());
  cells_ = &views_;
}

std::vector<std::optional<size_t>> ShardReader::places_in(const TableReader& reader, size_t shard) const {
  const bool is_like_first = reader.header() == first_header_;
  std::vector<std::optional<size_t>> places(header().size());
  for (size_t column = 0; column < places.size(); ++column) {
    const std::string& name = header()[column];
    if (is_like_first && column < first_header_.size()) {
      places[column] = column;
    } else if (reader.has_column(name)) {
      places[column] = reader.column(name);
    } else if (!name.empty() && !list_.partition_value(shard, name)) {
      fail("the shard ", list_.name_of(shard), " has no column ", in_quotes(name), ", unlike ",
           column < first_header_.size() ? list_.name_of(0) : "those in folders of that name");
    }
  }
  for (const std::string& name : reader.header()) {
    if (!name.empty() && !has_column(name))
      fail("the shard ", list_.name_of(shard), " has a column ", in_quotes(name), ", unlike ", list_.name_of(0));
  }
  return places;
}

void ShardReader::note_kinds(const TableReader& reader, size_t shard) {
  const auto places = places_in(reader, shard);
  for (size_t column = 0; column < places.size(); ++column) {
    Kind& kind = kinds_[column];
    const std::string_view own = places[column] ? reader.kind_of(*places[column]) : "";
    if (own.empty() || own == kind.name) continue;
    if (kind.name.empty()) {
      kind = {std::string(own), reader.may_hold_dates(*places[column]), shard};
    } else if (kind.conflict.empty()) {
      kind.may_hold_dates = false;
      kind.conflict = c10::str("the column ", in_quotes(header()[column]), " holds ", own, " in the shard ",
                               list_.name_of(shard), ", but ", kind.name, " in ", list_.name_of(kind.shard));
    }
  }
}

void ShardReader::select(const std::vector<size_t>& columns, const std::vector<size_t>& numeric,
                         const MissingWords& is_missing) {
  for (const size_t column : columns) {
    if (!kinds_[column].conflict.empty()) fail(kinds_[column].conflict);
  }
  selected_ = columns;
  numeric_ = numeric;
  is_missing_ = is_missing;
  open(0);
  decimal_ = shown_decimal_;
}

void ShardReader::open(size_t shard) {
  shard_ = shard;
  if (shard > 0) reader_ = open_table_file(list_.files()[shard], hints_);
  const auto places = places_in(*reader_, shard);
  const auto own = [&](const std::vector<size_t>& columns) {
    std::vector<size_t> found;
    for (const size_t column : columns) {
      if (places[column]) found.push_back(*places[column]);
    }
    return found;
  };
  reader_->spells_nested = spells_nested;
  reader_->keeps_empty_rows = keeps_empty_rows;
  reader_->select(own(selected_), own(numeric_), is_missing_);
  if (const char mark = reader_->decimal();
      mark != 0 && std::exchange(shown_decimal_, mark) == (mark == '.' ? ',' : '.'))
    fail("the shard ", list_.name_of(shard), " has another decimal mark than those before it");

  copied_.clear();
  numbers_.assign(reader_->stores_numbers() ? places.size() : 0, std::nan(""));
  partition_values_.assign(places.size(), "");
  for (size_t column = 0; column < places.size(); ++column) {
    if (!places[column]) partition_values_[column] = list_.partition_value(shard, header()[column]).value_or("");
    views_[column] = partition_values_[column];
  }
  if (places[0] && !header()[0].empty()) copied_.emplace_back(0, *places[0]);  // It may call the row a total.
  for (const size_t column : selected_) {
    if (places[column]) copied_.emplace_back(column, *places[column]);
  }
}

bool ShardReader::next() {
  while (!reader_->next()) {
    if (shard_ + 1 == list_.files().size()) return false;
    open(shard_ + 1);
  }
  for (const auto& [here, there] : copied_) views_[here] = reader_->stored_text(there);
  if (stores_numbers()) {
    for (const auto& [here, there] : copied_) numbers_[here] = reader_->stored_number(there);
  }
  row_text_ = reader_->row_text();
  line_ = ShardList::line_in(shard_, reader_->line());
  return true;
}

}  // namespace kindling::detail

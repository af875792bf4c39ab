#include <kindling/engine/data/table/files/detail/table_reader.hpp>

#include <algorithm>
#include <cmath>
#include <fstream>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/table/files/detail/parquet.hpp>
#include <kindling/engine/data/table/files/detail/reader.hpp>
#include <kindling/engine/data/table/files/detail/shard_reader.hpp>

namespace kindling::detail {

void TableReader::add_column(std::string_view name) {
  const size_t index = header_.size();
  header_.emplace_back(name);
  if (name.empty()) return;
  const auto code = static_cast<size_t>(names_.add(name));
  if (code == places_.size()) places_.emplace_back(index, index);
  places_[code].second = index;
}

size_t TableReader::column(std::string_view name) const {
  if (!has_column(name)) {
    const auto& all = names_.texts();
    constexpr size_t most_shown = 100;
    std::vector<std::string> shown(std::min(all.size(), most_shown));
    for (size_t i = 0; i < shown.size(); ++i) shown[i] = shortened(all[i]);
    const auto begins_with_number = [](std::string_view text) { return is_number(text.substr(0, text.find(' '))); };
    const char* const no_header = R"(the file needs a header line that names its columns, or the key "columns")";
    if (header_line_ > 0 && std::ranges::all_of(all, is_number))
      fail("there is no column ", in_quotes(name), "; ", no_header);
    fail("there is no column ", in_quotes(name), "; ", suggest(name, shown),
         header_line_ > 0 && std::ranges::any_of(all, begins_with_number)
             ? c10::str("; if those are values, ", no_header)
             : "");
  }
  const auto [first, last] = places_[names_.find(name)];
  if (first != last) {
    fail(header_line_ > 0 ? place(header_line_) + ": " : "", "columns ", first + 1, " and ", last + 1,
         " are both named ", in_quotes(name));
  }
  return first;
}

double TableReader::number_with_any_mark(std::string_view text, size_t column, int64_t line) {
  if (std::ranges::none_of(text, [](char letter) { return letter == '.' || letter == ','; }) || !is_number(text))
    return parse_number(text, '.');
  decimal_ = mark_shown_by(text);
  const bool is_parted_alike = delimiter_ != 0 && delimiter_ == likely_delimiter_;
  // Those who write decimal commas do not part their cells with commas.
  const bool is_known = is_parted_alike && likely_decimal_ != 0;
  if (decimal_ == 0 && !is_known && delimiter_ == ',' && text.find('.') != std::string_view::npos) decimal_ = '.';
  // A file that parts its cells in another way comes from elsewhere, and may well mean decimals where we had thousands.
  if (decimal_ == 0 && (is_parted_alike || text.find(likely_decimal_) != std::string_view::npos))
    decimal_ = likely_decimal_;
  if (decimal_ == 0) {
    fail_at(line, column, in_quotes(text), " may have decimals or thousands, and no other number tells which; ",
            likely_delimiter_ != 0 ? "write it with no thousands mark, or another count of decimals"
                                   : R"(set "decimal" to "." or ",")");
  }
  return parse_number(text, decimal_);
}

std::string_view TableReader::spelt(size_t column) const {
  spellings_.resize(header_.size());
  return spellings_[column] = cell_text(numbers_[column]);
}

bool is_parquet(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;  // A pipe is read once.
  std::string start(5, ' ');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  // A CSV file may have a column "PAR1" too, but what follows that is text.
  return start.starts_with("PAR1") && static_cast<uint8_t>(start[4]) < ' ' && start.find_first_of("\t\r\n") > 4;
}

std::unique_ptr<TableReader> open_table_file(const std::filesystem::path& path, const CsvHints& hints) {
  return is_parquet(path) ? open_parquet(path) : std::make_unique<CsvReader>(path, hints);
}

std::unique_ptr<TableReader> open_table(const Shards& shards, const CsvHints& hints) {
  ShardList list(shards);
  const auto is_partition = [&](const std::string& name) { return list.partition_value(0, name).has_value(); };
  if (list.is_one_file() && std::ranges::none_of(hints.names, is_partition))
    return open_table_file(list.files().front(), hints);
  return std::make_unique<ShardReader>(std::move(list), hints);
}

}  // namespace kindling::detail

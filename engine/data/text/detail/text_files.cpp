#include <kindling/engine/data/text/detail/text_files.hpp>

#include <algorithm>
#include <cctype>

#include <nlohmann/json.hpp>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/table/files/detail/rows.hpp>
#include <kindling/engine/data/table/files/detail/table_reader.hpp>
#include <kindling/engine/data/text/jinja/detail/value.hpp>
#include <kindling/engine/io/detail/input_file.hpp>
#include <kindling/engine/io/detail/text.hpp>

namespace kindling::detail {
namespace {

using TakeRow = std::function<void(std::vector<std::string>&, int64_t)>;

constexpr size_t max_plain_bytes = size_t{1} << 30;

// Hands on each line with its "\n", if it has one.
void for_each_line(const std::filesystem::path& path, const std::string& encoding, size_t max_line_bytes,
                   const std::function<void(std::string_view line, int64_t number)>& take) {
  InputFile file(path);
  TextDecoder decoder(encoding);
  std::string bytes(size_t{1} << 20, '\0');
  std::string text;
  int64_t number = 0;
  for (bool is_last = false; !is_last;) {
    const size_t count = file.read_some(bytes.data(), bytes.size());
    is_last = count < bytes.size();
    const size_t searched = text.empty() ? 0 : text.size() - 1;
    const bool is_valid = decoder.decode({bytes.data(), count}, is_last, text);
    if (text.find('\0', searched) != std::string::npos) file.fail(nul_fault);
    if (!is_valid) file.fail("line ", number + 1 + line_breaks_in(text), ' ', decoder.fault());
    // A "\r" at the very end may be half of a line break.
    const std::string_view unsearched = std::string_view(text).substr(searched, text.size() - searched - 1);
    size_t end = is_last ? text.size() : unsearched.find_last_of("\r\n") + 1;
    if (!is_last && end > 0) end += searched + (text.compare(searched + end - 1, 2, "\r\n") == 0 ? 1 : 0);
    const std::string lines = with_plain_line_breaks(std::string_view(text).substr(0, end));
    text.erase(0, end);
    for (std::string_view rest = lines; !rest.empty();) {
      const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
      rest.remove_prefix(line.size());
      take(line, ++number);
    }
    if (text.size() > max_line_bytes)
      file.fail("line ", number + 1, " is longer than the limit of ", max_line_bytes >> 20, " MiB");
  }
}

void read_table_rows(const ShardList& files, const TextDialect& dialect, const TextColumns& wanted,
                     const TakeRow& take) {
  const auto& [columns, required, nested, keeps_empty_rows] = wanted;
  CsvHints hints{.names = {columns.begin(), columns.begin() + static_cast<ptrdiff_t>(required)},
                 .encoding = dialect.encoding,
                 .quotes_span_lines = dialect.quotes_span_lines};
  if (!dialect.columns.empty()) {
    // All the columns, or just those that are wanted, or just those that are needed.
    hints.columns.assign(3, dialect.columns);
    std::erase_if(hints.columns[1], [&](const auto& name) { return std::ranges::count(wanted.names, name) == 0; });
    std::erase_if(hints.columns[2], [&](const auto& name) { return std::ranges::count(hints.names, name) == 0; });
  }
  const auto opened = open_table(files.shards(), hints);
  TableReader& reader = *opened;
  std::vector<std::optional<size_t>> places(columns.size());
  std::vector<size_t> selected;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (i < required || reader.has_column(columns[i])) places[i] = selected.emplace_back(reader.column(columns[i]));
  }
  reader.spells_nested = nested > 0;
  reader.keeps_empty_rows = keeps_empty_rows;
  reader.select(selected, {}, MissingWords({}));
  std::vector<std::string> cells(columns.size());
  while (reader.next()) {
    for (size_t i = 0; i < places.size(); ++i)
      cells[i] = places[i] ? with_plain_line_breaks(reader.raw(*places[i])) : "";
    take(cells, reader.line());
  }
}

void read_json_rows(const ShardList& files, size_t shard, const std::string& encoding, const TextColumns& wanted,
                    const TakeRow& take) {
  const std::vector<std::string>& columns = wanted.names;
  const std::filesystem::path& path = files.files()[shard];
  std::vector<std::string> cells(columns.size());
  std::vector<std::optional<std::string>> of_folders(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) of_folders[i] = files.partition_value(shard, columns[i]);
  for_each_line(path, encoding, most_row_bytes, [&](std::string_view line, int64_t number) {
    const auto fail = [&](const auto&... parts) { throw InputError(path.string(), ": line ", number, parts...); };
    if (line.find_first_not_of(" \t\n") == std::string_view::npos) return;
    const auto row = jinja::Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!row.is_object()) fail(" is not a JSON object; JSON Lines has one whole object on each line");
    for (size_t i = 0; i < columns.size(); ++i) {
      const auto value = row.find(columns[i]);
      if (value == row.end() && of_folders[i]) {
        cells[i] = *of_folders[i];
        continue;
      }
      if (value == row.end() && i < wanted.required) {
        std::vector<std::string> keys;
        for (const auto& each : row.items()) keys.push_back(each.key());
        fail(" has no \"", columns[i], "\"; ", suggest(columns[i], keys));
      }
      const bool is_missing = value == row.end() || value->is_null();
      if (!is_missing && value->is_structured()) {
        if (i >= wanted.nested) fail(": \"", columns[i], "\" must be text or a number");
        if (const std::string fault = jinja::excess_of(*value); !fault.empty()) fail(": ", fault);
      }
      cells[i] = is_missing ? "" : (value->is_string() ? value->get<std::string>() : value->dump());
    }
    take(cells, ShardList::line_in(shard, number));
  });
}

TextFormat format_of_file(const std::filesystem::path& path, TextFormat otherwise) {
  std::string extension = (path.extension() == ".gz" ? path.stem() : path).extension().string();
  std::ranges::transform(extension, extension.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (extension == ".csv" || extension == ".tsv" || is_parquet(path)) return TextFormat::table;
  return extension == ".jsonl" || extension == ".ndjson" || extension == ".json" ? TextFormat::json_lines : otherwise;
}

}  // namespace

std::string with_plain_line_breaks(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    if (!text.substr(i).starts_with("\r\n")) result += text[i] == '\r' ? '\n' : text[i];
  }
  return result;
}

TextFormat text_format_of(const ShardList& files, TextFormat otherwise) {
  const TextFormat format = format_of_file(files.files().front(), otherwise);
  for (size_t shard = 1; shard < files.files().size(); ++shard) {
    if (format_of_file(files.files()[shard], otherwise) != format)
      throw InputError(files.shards().string(), ": ", files.name_of(0), " and ", files.name_of(shard),
                       " are different kinds of file");
  }
  return format;
}

std::string read_plain_text(const ShardList& files, const std::string& encoding) {
  std::string text;
  for (const std::filesystem::path& path : files.files()) {
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    for_each_line(path, encoding, max_plain_bytes, [&](std::string_view line, int64_t /*number*/) {
      if (text.append(line).size() > max_plain_bytes)
        throw InputError(files.shards().string(), ": the text is longer than the limit of ", max_plain_bytes >> 20,
                         " MiB");
    });
  }
  return text;
}

void read_text_rows(const ShardList& files, TextFormat format, const TextDialect& dialect, const TextColumns& columns,
                    const TakeRow& take) {
  if (format == TextFormat::table) return read_table_rows(files, dialect, columns, take);
  std::vector<std::string> cells(columns.names.size());
  for (size_t shard = 0; shard < files.files().size(); ++shard) {
    if (format == TextFormat::json_lines) {
      read_json_rows(files, shard, dialect.encoding, columns, take);
      continue;
    }
    for_each_line(files.files()[shard], dialect.encoding, most_row_bytes, [&](std::string_view line, int64_t number) {
      cells.front() = line.substr(0, line.find('\n'));
      take(cells, ShardList::line_in(shard, number));
    });
  }
}

}  // namespace kindling::detail

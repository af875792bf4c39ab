#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>
#include <numeric>
#include <set>
#include <span>

#include <ATen/Parallel.h>
#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type_traits.h>
#include <arrow/util/float16.h>
#include <nlohmann/json.hpp>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>

#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/table/files/detail/parquet.hpp>
#include <kindling/engine/data/table/files/detail/parquet_file.hpp>
#include <kindling/engine/data/table/files/detail/rows.hpp>
#include <kindling/engine/io/detail/csv_text.hpp>
#include <kindling/engine/io/detail/input_file.hpp>

namespace kindling::detail {
namespace {

// What the file says that a column's values mean.
parquet::LogicalType::Type::type parquet_meaning(const parquet::arrow::FileReader& file, int column) {
  const parquet::arrow::SchemaField& field = file.manifest().schema_fields.at(column);
  if (!field.is_leaf()) return parquet::LogicalType::Type::NONE;
  return file.manifest().descr->Column(field.column_index)->logical_type()->type();
}

// That of a dictionary's values, or of an extension's storage.
const arrow::DataType& type_of_values(const arrow::DataType& type) {
  if (type.id() == arrow::Type::DICTIONARY)
    return type_of_values(*static_cast<const arrow::DictionaryType&>(type).value_type());
  if (type.id() == arrow::Type::EXTENSION)
    return type_of_values(*static_cast<const arrow::ExtensionType&>(type).storage_type());
  return type;  // NOLINT(bugprone-return-const-ref-from-parameter): the file's schema holds it.
}

void append_uuid(std::string_view bytes, std::string& text) {
  constexpr std::string_view digits = "0123456789abcdef";
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += digits[static_cast<uint8_t>(bytes[i]) >> 4];
    text += digits[bytes[i] & 15];
  }
}

template <class Array>
auto value_at(const arrow::Array& array, int64_t row) {
  return static_cast<const Array&>(array).GetView(row);
}

double seconds_at(const arrow::Array& durations, int64_t row) {
  constexpr std::array per_second{1.0, 1e3, 1e6, 1e9};
  const auto unit = static_cast<const arrow::DurationType&>(*durations.type()).unit();
  return static_cast<double>(value_at<arrow::DurationArray>(durations, row)) / per_second.at(unit);
}

bool is_half_nan(const arrow::Array& array, int64_t row) {
  return array.type_id() == arrow::Type::HALF_FLOAT &&
         arrow::util::Float16::FromBits(value_at<arrow::HalfFloatArray>(array, row)).is_nan();
}

// Binary data gets here only if it is text or a UUID.
void append_cell(const arrow::Array& array, int64_t row, std::string& text) {
  if (array.IsNull(row) || is_half_nan(array, row)) return;
  switch (array.type_id()) {
    case arrow::Type::DOUBLE: text += cell_text(value_at<arrow::DoubleArray>(array, row)); break;
    case arrow::Type::INT64: text += std::to_string(value_at<arrow::Int64Array>(array, row)); break;
    case arrow::Type::INT32: text += std::to_string(value_at<arrow::Int32Array>(array, row)); break;
    case arrow::Type::BINARY:
    case arrow::Type::STRING: text += value_at<arrow::BinaryArray>(array, row); break;
    case arrow::Type::LARGE_STRING: text += value_at<arrow::LargeStringArray>(array, row); break;
    case arrow::Type::FIXED_SIZE_BINARY: append_uuid(value_at<arrow::FixedSizeBinaryArray>(array, row), text); break;
    case arrow::Type::BOOL: text += value_at<arrow::BooleanArray>(array, row) ? "True" : "False"; break;
    case arrow::Type::DURATION: text += cell_text(seconds_at(array, row)); break;
    case arrow::Type::FLOAT: {
      const float value = value_at<arrow::FloatArray>(array, row);
      text += std::isnan(value) || value == std::floor(value) ? cell_text(value) : number_text(value);
      break;
    }
    case arrow::Type::DICTIONARY: {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
      append_cell(*coded.dictionary(), coded.GetValueIndex(row), text);
      break;
    }
    case arrow::Type::EXTENSION: {
      const auto& extended = static_cast<const arrow::ExtensionArray&>(array);
      if (extended.extension_type()->extension_name() == "arrow.bool8") {
        text += value_at<arrow::Int8Array>(*extended.storage(), row) != 0 ? "True" : "False";
      } else {
        append_cell(*extended.storage(), row, text);
      }
      break;
    }
    default: text += array.GetScalar(row).ValueOrDie()->ToString();
  }
}

nlohmann::ordered_json nested_cell(const arrow::Array& array, int64_t row) {
  using Json = nlohmann::ordered_json;
  if (array.IsNull(row)) return {};
  if (array.type_id() == arrow::Type::STRUCT) {
    const auto& members = static_cast<const arrow::StructArray&>(array);
    Json object = Json::object();
    for (int i = 0; i < members.num_fields(); ++i)
      object[array.type()->field(i)->name()] = nested_cell(*members.field(i), row);
    return object;
  }
  if (arrow::is_nested(array.type_id())) {
    const auto list = std::dynamic_pointer_cast<arrow::BaseListScalar>(array.GetScalar(row).ValueOrDie());
    Json elements = Json::array();
    for (int64_t i = 0; list && i < list->value->length(); ++i) elements.push_back(nested_cell(*list->value, i));
    return elements;
  }
  if (array.type_id() == arrow::Type::BOOL) return value_at<arrow::BooleanArray>(array, row);
  std::string text;
  append_cell(array, row, text);
  if (arrow::is_floating(array.type_id())) return std::strtod(text.c_str(), nullptr);
  const bool is_json = arrow::is_integer(type_of_values(*array.type()).id()) ||
                       array.type()->ToString().starts_with("extension<arrow.json");
  return is_json && Json::accept(text) ? Json::parse(text) : Json(text);
}

// The cells as numbers. One that is null, or whose text would not be that of its double, is NaN.
template <class Array>
void take_numbers(const Array& array, std::vector<double>& numbers) {
  using Value = typename Array::value_type;
  constexpr double limit = std::is_integral_v<Value> ? 0x1p53 - 1 : std::numeric_limits<float>::max();
  numbers.resize(array.length());
  for (int64_t row = 0; const Value value : std::span(array.raw_values(), array.length())) {
    auto number = static_cast<double>(value);
    if constexpr (std::is_same_v<Value, float>) number = as_written(value);
    numbers[row++] = std::abs(number) <= limit ? number + 0.0 : std::nan("");  // The sum drops the sign of a zero.
  }
  for (int64_t row = 0, rows = array.null_count() > 0 ? array.length() : 0; row < rows; ++row) {
    if (array.IsNull(row)) numbers[row] = std::nan("");
  }
}

// It leaves `numbers` empty unless the array is of one of these types.
template <class... Types>
void take_numbers_of(const arrow::Array& array, std::vector<double>& numbers) {
  ((array.type_id() == Types::type_id ? take_numbers(static_cast<const arrow::NumericArray<Types>&>(array), numbers)
                                      : void()),
   ...);
}

void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const auto& child : field.children) add_leaves(child, leaves);
}

class ParquetReader final : public TableReader {
 public:
  explicit ParquetReader(const std::filesystem::path& path) : TableReader(path, {.decimal = '.'}) {
    file_ = checked(open_with_arrow(path));
    check(file_->GetSchema(&schema_));
    if (schema_->fields().size() > most_csv_columns)
      fail("it has more than the limit of ", with_commas(most_csv_columns), " columns");
    // pandas stores an unnamed index under that name.
    for (const auto& field : schema_->fields())
      add_column(field->name().starts_with("__index_level_") ? "" : trim_cell(field->name()));
    views_.resize(header().size());
    cells_ = &views_;
  }

  [[nodiscard]] std::string_view kind_of(size_t column) const override {
    using Meaning = parquet::LogicalType::Type;
    const arrow::Type::type type = type_of(column).id();
    const auto meaning = parquet_meaning(*file_, static_cast<int>(column));
    if (type == arrow::Type::BINARY) return meaning == Meaning::ENUM || meaning == Meaning::JSON ? "text" : "bytes";
    if (arrow::is_string(type) || type == arrow::Type::STRING_VIEW || meaning == Meaning::UUID) return "text";
    if (type == arrow::Type::NA || file_->num_row_groups() == 0) return {};
    if (type == arrow::Type::BOOL) return "booleans";
    if (arrow::is_numeric(type) || arrow::is_decimal(type)) return "numbers";
    if (type == arrow::Type::DURATION) return "durations";
    if (arrow::is_temporal(type)) return "times";
    return arrow::is_nested(type) ? "nested values" : "bytes";
  }
  [[nodiscard]] bool may_hold_dates(size_t column) const override {
    const arrow::Type::type type = type_of(column).id();
    return is_text(column) || arrow::is_integer(type) || arrow::is_temporal(type);
  }
  [[nodiscard]] std::string place(int64_t line) const override { return "row " + std::to_string(line); }

  void select(const std::vector<size_t>& columns, const std::vector<size_t>& numeric,
              const MissingWords& is_missing) override {
    is_missing_ = is_missing;
    const std::set<size_t> may_be_numbers(numeric.begin(), numeric.end());
    std::vector<int> groups(file_->num_row_groups());
    std::iota(groups.begin(), groups.end(), 0);
    for (const int group : groups) {
      const int64_t rows = file_->parquet_reader()->metadata()->RowGroup(group)->num_rows();
      rows_ = std::min(rows_ + std::clamp<int64_t>(rows, 0, most_tensor_bytes), most_tensor_bytes);
    }
    int64_t all_leaves = 0;
    for (const size_t column : std::set(columns.begin(), columns.end())) {
      const arrow::DataType& type = type_of(column);
      if (!is_text(column) && !arrow::is_primitive(type.id()) && !arrow::is_decimal(type.id()) &&
          type.id() != arrow::Type::NA && !(spells_nested && arrow::is_nested(type.id()))) {
        fail("the column ", in_quotes(header()[column]), arrow::is_nested(type.id()) ? " is nested" : " is binary",
             " (", printable(type.ToString()),
             R"(); only numbers, text, booleans and times can be used, so list it in "ignore")");
      }
      std::vector<int> leaves;
      add_leaves(file_->manifest().schema_fields[column], leaves);
      all_leaves += std::ssize(leaves);
      if (checked_bytes({rows_, all_leaves}, at::kDouble) < 0)
        fail("its ", with_commas(rows_), " rows are past the limit of ", most_tensor_bytes >> 30, " GiB");
      selected_.push_back({column, may_be_numbers.contains(column),
                           guarded([&] { return file_->GetRecordBatchReader(groups, leaves); })});
    }
    if (!numeric.empty()) numbers_.assign(header().size(), std::nan(""));
  }

  void decode_ahead(int64_t rows) override {
    const int64_t wanted = std::min(line_ + rows, rows_);
    std::atomic<size_t> taken = 0;  // Columns differ much in what they cost.
    at::parallel_for(0, std::ssize(selected_), 1, [&](int64_t /*begin*/, int64_t /*end*/) {
      for (size_t i = taken++; i < selected_.size(); i = taken++) {
        while (selected_[i].decoded_rows < wanted) decode_piece(selected_[i]);
      }
    });
    decoded_rows_ = std::max(decoded_rows_, wanted);
  }

  bool next() override {
    if (line_ == rows_) return false;
    if (line_ == decoded_rows_) decode_ahead(/*rows=*/1024);
    ++line_;
    text_.clear();
    spelt_.clear();
    for (Selected& each : selected_) {
      for (++each.row; each.row == each.pieces.front().rows; each.row = 0) each.pieces.pop_front();
      const Piece& piece = each.pieces.front();
      const double number = piece.numbers.empty() ? std::nan("") : piece.numbers[each.row];
      if (stores_numbers()) numbers_[each.column] = number;
      views_[each.column] = {};
      if (std::isnan(number)) spell(each);
    }
    row_text_ = text_;
    for (size_t begin = 0; const auto& [column, end] : spelt_) {
      views_[column] = row_text_.substr(begin, end - begin);
      begin = end;
    }
    return true;
  }

 private:
  // Some consecutive cells of a column.
  struct Piece {
    std::shared_ptr<arrow::Array> array;
    int64_t rows;
    std::vector<double> numbers{};
  };

  struct Selected {
    size_t column;
    bool may_be_numbers;
    std::shared_ptr<arrow::RecordBatchReader> source;
    /// The current cell is in the first, at `row`.
    std::deque<Piece> pieces{};
    int64_t row = -1;
    int64_t decoded_rows = 0;
  };

  void decode_piece(Selected& selected) const {
    const std::shared_ptr<arrow::RecordBatch> batch = guarded([&] { return selected.source->Next(); });
    if (!batch)
      fail("this Parquet file cannot be read: the column ", in_quotes(header()[selected.column]), " lacks rows");
    check(batch->ValidateFull());
    selected.decoded_rows += batch->num_rows();
    Piece& piece = selected.pieces.emplace_back(Piece{batch->column(0), batch->num_rows()});
    if (!selected.may_be_numbers) return;
    take_numbers_of<arrow::DoubleType, arrow::FloatType, arrow::Int64Type, arrow::Int32Type, arrow::Int16Type,
                    arrow::Int8Type, arrow::UInt64Type, arrow::UInt32Type, arrow::UInt16Type, arrow::UInt8Type>(
        *piece.array, piece.numbers);
    for (const double word : is_missing_.numbers()) std::ranges::replace(piece.numbers, word, std::nan(""));
  }

  void spell(const Selected& selected) {
    const arrow::Array& array = *selected.pieces.front().array;
    const size_t begin = text_.size();
    if (arrow::is_nested(array.type_id()) && array.IsValid(selected.row)) {
      text_ += nested_cell(array, selected.row).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    } else {
      append_cell(array, selected.row, text_);
    }
    if (text_.size() - begin > most_cell_bytes)
      fail_at(line_, selected.column, "the cell is longer than the limit of ", most_cell_bytes >> 20, " MiB");
    if (text_.size() > most_row_bytes)
      fail(place(line_), " is longer than the limit of ", most_row_bytes >> 20, " MiB");
    spelt_.emplace_back(selected.column, text_.size());
  }

  [[nodiscard]] const arrow::DataType& type_of(size_t column) const {
    return type_of_values(*schema_->field(static_cast<int>(column))->type());
  }

  void check(const arrow::Status& status) const {
    if (!status.ok()) fail("this Parquet file cannot be read: ", printable(status.message()));
  }
  template <class T>
  [[nodiscard]] T checked(arrow::Result<T> result) const {
    check(result.status());
    return std::move(result).MoveValueUnsafe();
  }
  // Some of the library's errors are returned, and others thrown.
  template <class Work>
  [[nodiscard]] typename std::invoke_result_t<Work>::ValueType guarded(const Work& work) const {
    try {
      return checked(work());
    } catch (const parquet::ParquetException& error) {
      fail("this Parquet file cannot be read: ", printable(error.what()));
    }
  }

  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::shared_ptr<arrow::Schema> schema_;
  /// In the file's order.
  std::vector<Selected> selected_;
  MissingWords is_missing_{{}};
  /// The columns whose cells are in `text_`, and where each ends.
  std::vector<std::pair<size_t, size_t>> spelt_;
  int64_t rows_ = 0;
  /// Each column has at least that many.
  int64_t decoded_rows_ = 0;
  std::string text_;
  std::vector<std::string_view> views_;
};

}  // namespace

std::unique_ptr<TableReader> open_parquet(const std::filesystem::path& path) {
  return std::make_unique<ParquetReader>(path);
}

}  // namespace kindling::detail

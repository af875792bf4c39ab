#include <arrow/array.h>
#include <arrow/array/builder_base.h>
#include <arrow/array/builder_binary.h>
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type_traits.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>

#include <kindling/engine/data/table/files/detail/parquet.hpp>
#include <kindling/engine/data/table/files/detail/parquet_file.hpp>

namespace kindling::detail {
namespace {

void require_written(const arrow::Status& status) {
  if (!status.ok()) throw Error("cannot write the Parquet file: ", status.message());
}

template <class T>
T written(arrow::Result<T> result) {
  require_written(result.status());
  return std::move(result).MoveValueUnsafe();
}

bool is_uuid_type(const arrow::DataType& type) {
  return type.id() == arrow::Type::EXTENSION &&
         static_cast<const arrow::ExtensionType&>(type).extension_name() == "arrow.uuid";
}

std::shared_ptr<arrow::Array> uuid_array(const std::vector<std::string>& cells,
                                         const std::shared_ptr<arrow::DataType>& type) {
  arrow::FixedSizeBinaryBuilder builder(arrow::fixed_size_binary(16));
  for (std::string digits : cells) {
    std::erase(digits, '-');
    std::string bytes;
    for (size_t i = 0; i < digits.size(); i += 2)
      bytes += static_cast<char>(std::stoi(digits.substr(i, 2), nullptr, 16));
    require_written(bytes.size() == 16 ? builder.Append(bytes) : builder.AppendNull());
  }
  return arrow::ExtensionType::WrapArray(type, written(builder.Finish()));
}

std::shared_ptr<arrow::Array> array_of(const ParquetColumn& column, const std::shared_ptr<arrow::DataType>& type) {
  if (is_uuid_type(*type)) return uuid_array(column.cells, type);
  if (column.numbers.defined()) {
    const at::Tensor numbers =
        column.numbers.to(type->id() == arrow::Type::FLOAT ? at::kFloat : at::kDouble).contiguous();
    const auto bytes =
        arrow::Buffer::FromString({static_cast<const char*>(numbers.const_data_ptr()), numbers.nbytes()});
    return arrow::MakeArray(arrow::ArrayData::Make(type, numbers.size(0), {nullptr, bytes}));
  }
  const auto builder = written(arrow::MakeBuilder(type));
  for (const std::string& cell : column.cells)
    require_written(cell.empty() ? builder->AppendNull()
                                 : builder->AppendScalar(*written(arrow::Scalar::Parse(type, cell))));
  return written(builder->Finish());
}

class ArrowParquetWriter final : public ParquetWriter {
 public:
  ArrowParquetWriter(const std::filesystem::path& path, const std::filesystem::path& source)
      : file_(written(arrow::io::FileOutputStream::Open(path.string()))) {
    if (!is_parquet(source)) return;
    // Reading the source will say what is wrong with it.
    if (const auto reader = open_with_arrow(source); reader.ok()) require_written((*reader)->GetSchema(&source_));
  }

  void write(const std::vector<ParquetColumn>& columns) override {
    arrow::FieldVector fields;
    arrow::ArrayVector arrays;
    for (const ParquetColumn& column : columns) {
      fields.push_back(arrow::field(column.name, type_for(column)));
      arrays.push_back(array_of(column, fields.back()->type()));
    }
    const auto batch = arrow::RecordBatch::Make(arrow::schema(fields), arrays.front()->length(), arrays);
    if (!writer_) {
      const auto options = parquet::WriterProperties::Builder()
                               .compression(arrow::Compression::SNAPPY)
                               ->max_row_group_length(1 << 17)
                               ->build();
      writer_ =
          written(parquet::arrow::FileWriter::Open(*batch->schema(), arrow::default_memory_pool(), file_, options,
                                                   parquet::ArrowWriterProperties::Builder().store_schema()->build()));
    }
    require_written(writer_->WriteRecordBatch(*batch));
  }

  void close() override {
    require_written(writer_->Close());
    require_written(file_->Close());
  }

 private:
  [[nodiscard]] std::shared_ptr<arrow::DataType> type_for(const ParquetColumn& column) const {
    switch (column.type) {
      case ParquetColumn::Type::float32: return arrow::float32();
      case ParquetColumn::Type::float64: return arrow::float64();
      case ParquetColumn::Type::integer: return arrow::int64();
      case ParquetColumn::Type::boolean: return arrow::boolean();
      case ParquetColumn::Type::text: return arrow::utf8();
      case ParquetColumn::Type::as_in_source: break;
    }
    const auto field = source_ ? source_->GetFieldByName(column.name) : nullptr;
    if (!field) return arrow::utf8();
    const auto id = field->type()->id();
    // The reader gives a duration in seconds, whatever its unit.
    const bool comes_back = (arrow::is_primitive(id) && id != arrow::Type::DURATION) || is_uuid_type(*field->type());
    return comes_back ? field->type() : arrow::utf8();
  }

  std::shared_ptr<arrow::io::FileOutputStream> file_;
  std::shared_ptr<arrow::Schema> source_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace

std::unique_ptr<ParquetWriter> create_parquet(const std::filesystem::path& path, const std::filesystem::path& source) {
  return std::make_unique<ArrowParquetWriter>(path, source);
}

}  // namespace kindling::detail

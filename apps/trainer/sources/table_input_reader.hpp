#pragma once

#include <mutex>
#include <optional>

#include <nlohmann/json.hpp>

#include <kindling/apps/trainer/input_reader.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/splits.hpp>
#include <kindling/engine/data/table/detail/record_encoder.hpp>
#include <kindling/engine/data/table/files/detail/table_reader.hpp>

namespace kindling::trainer::detail {

/// What the report tells of a table besides its encoding. It is not saved with the run.
struct TableOrigin {
  Shards path{};
  /// Empty unless those rows have a file of their own.
  Shards validation_path{};
  Shards test_path{};
  /// What opens `path` as training did.
  kindling::detail::CsvHints hints{};
  kindling::detail::RowParts parts{};
  std::vector<std::string> giveaways{};
};

/// Reads CSV and Parquet files alike.
class TableInputReader final : public InputReader {
 public:
  explicit TableInputReader(TableEncoding encoding, TableOrigin origin = {})
      : encoding_(std::move(encoding)), origin_(std::move(origin)) {}

  [[nodiscard]] const TableEncoding& encoding() const noexcept { return encoding_; }
  [[nodiscard]] const TableOrigin& origin() const noexcept { return origin_; }
  [[nodiscard]] std::string type() const override { return "csv"; }
  [[nodiscard]] nlohmann::json save() const override { return encoding_.to_json(); }

  [[nodiscard]] bool takes_shards() const override { return true; }
  void read(const Input& input, const std::function<void(const InputChunk&)>& take) const override {
    if (!input.target_path.empty())
      throw InputError(input.target_path.string(), ": a table's targets are columns of the same file");
    encoding_.read(input.shards(), {input.with_targets, /*raw_targets=*/true, input.encoding},
                   [&](const TableChunk& chunk) { take({chunk.rows, chunk.ids}); });
  }
  [[nodiscard]] std::vector<std::string> id_names(const Input& input) const override {
    return encoding_.id_columns_in(input.shards(), {.encoding = input.encoding});
  }
  [[nodiscard]] Dataset encode(const std::vector<TableRecord>& records) const override {
    std::call_once(has_record_encoder_, [this] { record_encoder_.emplace(encoding_); });
    return (*record_encoder_)(records);
  }

 private:
  TableEncoding encoding_;
  TableOrigin origin_;
  mutable std::once_flag has_record_encoder_;
  mutable std::optional<kindling::detail::RecordEncoder> record_encoder_;
};

}  // namespace kindling::trainer::detail

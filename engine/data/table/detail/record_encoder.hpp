#pragma once

#include <kindling/engine/data/table/detail/cell_encoder.hpp>

namespace kindling::detail {

/// Encodes records as `TableEncoding::encode` does, but looks through the labels only once. Several threads may use
/// one.
class RecordEncoder {
 public:
  /// `encoding` must outlive it.
  explicit RecordEncoder(const TableEncoding& encoding)
      : encoding_(encoding), is_missing_(encoding.missing), encoders_(encoding.inputs.begin(), encoding.inputs.end()) {}

  [[nodiscard]] Dataset operator()(const std::vector<TableRecord>& records) const;

 private:
  /// Throws an error that lacks the cell's place.
  double value_of(const TableRecord::mapped_type& given, CellEncoder& encoder) const;

  const TableEncoding& encoding_;
  MissingWords is_missing_;
  std::vector<CellEncoder> encoders_;
};

}  // namespace kindling::detail

#pragma once

#include "support/common.hpp"

namespace test {

struct MemorySink : kd::LogSink {
  void write(const kd::LogRow& row) override { rows.push_back(row); }

  /// That value from each row that has it.
  [[nodiscard]] Numbers column(const std::string& name) const {
    Numbers values;
    for (const kd::LogRow& row : rows) {
      if (const auto* found = kd::detail::find_named(row.values, name)) values.push_back(found->value);
    }
    return values;
  }

  std::vector<kd::LogRow> rows;
};

}  // namespace test

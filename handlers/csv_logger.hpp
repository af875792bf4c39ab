#pragma once

#include <filesystem>

#include <kindling/handlers/logger.hpp>

namespace kindling {

/// Appends rows to a CSV file, with the columns "event", "epoch", "iteration", "global_step" and one per value. When a
/// new value turns up, the file is rewritten with a further column.
class CsvLogger : public Logger {
 public:
  static constexpr std::string_view name = "csv";

  explicit CsvLogger(const std::filesystem::path& path, LoggerOptions options = {});
};

}  // namespace kindling

#pragma once

#include <iosfwd>

#include <kindling/handlers/logger.hpp>

namespace kindling {

/// Prints rows in aligned columns, with a new header whenever a further value turns up.
class TableLogger : public Logger {
 public:
  static constexpr std::string_view name = "table";

  /// The stream is borrowed.
  explicit TableLogger(std::ostream& stream, LoggerOptions options = {});
};

}  // namespace kindling

#pragma once

#include <kindling/handlers/detail/report_history.hpp>

namespace kindling::detail {

/// All that a report shows. None of the text is escaped yet.
struct ReportContent {
  std::string title;
  ReportHistory history;
  std::string status{};
  std::string error{};
  /// Where the run last stopped.
  Stamp reached{};
  std::vector<NamedText> facts{};
  std::vector<NamedText> sections{};
  std::vector<std::string> class_names{};
  /// Cards that explain the results. Unlike the rest, they are markup.
  std::string explanation{};
};

/// A whole HTML document that needs no script and no other file.
std::string report_page(const ReportContent& content);

}  // namespace kindling::detail

#pragma once

#include <kindling/handlers/detail/report_history.hpp>

namespace kindling::detail {

/// A card of labelled lines.
std::string facts_card(const std::string& title, const std::vector<NamedText>& facts);
/// A card with a bar for each name.
std::string bars_card(const std::string& title, const std::string& note, const std::vector<std::string>& names,
                      const std::vector<double>& values);
/// A card with a table, whose first row and first column are headings.
std::string table_card(const std::string& title, const std::string& note,
                       const std::vector<std::vector<std::string>>& rows);
/// A card with a row for each epoch that was kept, and for the best one.
std::string epochs_card(const ReportHistory& history);
/// A card that shows a vector as bars and a matrix as a heat table.
std::string tensor_card(const ReportTensor& tensor, const std::vector<std::string>& class_names);

}  // namespace kindling::detail

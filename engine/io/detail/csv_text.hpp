#pragma once

#include <string>
#include <string_view>

// The cells of the CSV files that Kindling writes.
namespace kindling::detail {

/// Quoted where it must be. What a spreadsheet would run as a formula gets an apostrophe before it; a number does not.
std::string csv_cell(std::string_view text);
/// The same, but "@bob" or "+44 20" stays as it is, since it can call nothing and others will join on it.
std::string csv_id_cell(std::string_view text);

/// The shortest text that reads back as the same value.
std::string number_text(double value);
std::string number_text(float value);

}  // namespace kindling::detail

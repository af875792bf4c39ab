#pragma once

#include <string>
#include <string_view>

namespace kindling::detail {

/// Text that is safe between tags and in quoted attributes.
std::string html_escape(std::string_view text);
/// `<tag attributes>markup</tag>`.
std::string html_element(std::string_view tag, std::string_view markup, std::string_view attributes = {});
/// A card with a title and a note, which are text, above its markup. The note may be empty.
std::string html_card(std::string_view title, std::string_view note, std::string_view markup);
/// A number for people: `0.1235`, `12,345`, `1.5e-7`, `NaN`. It does not depend on the locale.
std::string readable_number(double number, int digits = 4);
/// Cards under a heading and a note, which are markup, or nothing if there are none. The layout is "cards" or
/// "cards wide".
std::string card_section(const char* heading, const std::string& note, const std::string& cards, const char* layout);
/// A whole document that needs no script and no other file. The title is text.
std::string html_page(std::string_view title, std::string_view body);

}  // namespace kindling::detail

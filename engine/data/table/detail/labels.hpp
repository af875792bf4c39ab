// Which texts are the same label, and which labels are in doubt.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <kindling/engine/data/table/table_encoding.hpp>

namespace kindling::detail {

/// As the config and a saved encoding spell them.
inline constexpr std::array<std::string_view, 3> label_case_names{"auto", "keep", "fold"};

/// What true, false, yes and no mean, in any case. Nothing for other text.
std::optional<bool> truth_of(std::string_view label);

/// With a space in place of each no-break space.
std::string with_plain_spaces(std::string text);

/// The same for all spellings of a label.
std::wstring label_key(std::string_view label, LabelCase rule);

/// For each label: the place of its first spelling, or of the first with plain spaces if there is one.
std::vector<size_t> first_spellings(const std::vector<std::string>& labels, LabelCase rule);

/// A class that differs from an earlier one only in case, and the end of a message about it.
struct CaseDoubt {
  size_t place;
  std::string fault;
};
std::optional<CaseDoubt> find_case_doubt(const std::vector<std::string>& classes, LabelCase rule);

/// Whether a word such as "NA" may be one more of these classes. Among numbers it is not.
bool marker_may_be_class(const std::vector<std::string>& classes);
/// The end of a message about such a word.
std::string marker_fault(std::string_view cell);

/// The places of these labels in the order of classes: by value if all are numbers, no before yes, or else by bytes.
std::vector<size_t> class_order(const std::vector<std::string>& labels, char decimal, LabelCase rule);

}  // namespace kindling::detail

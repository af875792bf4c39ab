#include <kindling/engine/data/table/detail/lost_labels.hpp>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/table/detail/cells.hpp>
#include <kindling/engine/data/table/table.hpp>

namespace kindling::detail {

void LostLabels::add(std::string_view cell) {
  if (!cell.empty()) ++rows_[std::string(cell)];
}

void LostLabels::warn(const std::string& origin, const std::string& target,
                      const std::vector<std::string>& missing) const {
  if (rows_.empty() || missing != TableOptions().missing) return;
  std::vector<std::string> parts;
  parts.reserve(rows_.size());
  for (const auto& [word, rows] : rows_) parts.push_back(in_quotes(word) + " in " + counted(rows, "row"));
  kindling::warn(
      c10::str(origin, ": the target ", in_quotes(target), " is ", join(parts),
               ", which stands for no value, so those rows are dropped; if it is a class, set \"missing\" to a ",
               "list without it"));
}

}  // namespace kindling::detail

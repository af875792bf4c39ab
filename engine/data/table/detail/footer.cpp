#include <kindling/engine/data/table/detail/footer.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace kindling::detail {

bool Footer::is_named_by(std::string_view cell) {
  static constexpr auto words = std::to_array<std::string_view>(
      {"Total", "Totals", "Totale", "TOTAL", "total", "Grand", "Sum", "Summe", "Average", "AVERAGE", "Mean"});
  if (cell.size() < 3 || std::string_view("TtGSAM").find(cell[0]) == std::string_view::npos) return false;
  return std::ranges::count(words, cell.substr(0, cell.find_first_of(" :"))) > 0;
}

void Footer::add(double target, int64_t named_line) {
  if (named_line == 0) {
    line_ = 0;
  } else if (line_ == 0 && rows_ >= 2) {
    const auto is_near = [&](double value) { return std::abs(sum_) > 1 && std::abs(target / value - 1) < 1e-3; };
    meaning_ = is_near(sum_) ? "total" : (is_near(sum_ / rows_) ? "average" : nullptr);
    if (meaning_ != nullptr) line_ = named_line;
  }
  sum_ += target;
  ++rows_;
}

void Footer::refuse(const TableReader& reader, size_t column) const {
  if (line_ > 0) reader.fail_at(line_, column, "this is the ", meaning_, " of the rows above; delete that line");
}

}  // namespace kindling::detail

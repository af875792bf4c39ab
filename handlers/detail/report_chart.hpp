#pragma once

#include <kindling/handlers/detail/report_history.hpp>

namespace kindling::detail {

struct ChartLine {
  std::string name{};
  /// From 0 to 7.
  int colour = 0;
  /// In order, and at least one. A value that is not finite leaves a gap.
  std::vector<ReportPoint> points{};
};

struct Chart {
  std::string title{};
  std::vector<ChartLine> lines{};
  bool by_epoch = true;
  bool from_zero = false;
  /// Where to mark the best epoch.
  std::optional<ReportPoint> best{};
};

/// A card with the chart's title, its legend and an inline SVG.
std::string chart_card(const Chart& chart);

struct Scatter {
  std::string title;
  std::string note;
  std::string x_label;
  std::vector<std::pair<double, double>> points{};
  /// Whether the points would ideally lie on the diagonal. Both axes then have the same range.
  bool has_diagonal = true;
};

std::string scatter_card(const Scatter& scatter);

}  // namespace kindling::detail

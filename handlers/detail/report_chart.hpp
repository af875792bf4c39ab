#pragma once

#include <kindling/handlers/detail/report_history.hpp>

namespace kindling::detail {

struct ChartLine {
  std::string name{};
  /// From 0 to 2.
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

}  // namespace kindling::detail

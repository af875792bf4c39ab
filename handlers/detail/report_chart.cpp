#include <kindling/handlers/detail/report_chart.hpp>

#include <algorithm>
#include <cmath>
#include <ranges>

#include <kindling/handlers/detail/report_markup.hpp>

namespace kindling::detail {
namespace {

constexpr double plot_top = 10, plot_bottom = 184, plot_right = 326;

struct ChartAxis {
  /// From 0 to 1.
  [[nodiscard]] double share(double value) const { return ((is_log ? std::log10(value) : value) - low) / (high - low); }

  double low = 0;
  double high = 1;
  bool is_log = false;
  std::vector<double> ticks{};
  int digits = 4;
};

// 1, 2 or 5 times a power of ten, so that about five steps cover the span.
double round_step(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 5)));
  const double ratio = span / 5 / power;
  return power * (ratio <= 1.2 ? 1 : (ratio <= 2.4 ? 2 : (ratio <= 6 ? 5 : 10)));
}

std::vector<double> multiples_between(double low, double high, double step) {
  std::vector<double> multiples;
  const int64_t last = std::llround(std::floor(high / step + 1e-6));
  for (int64_t count = std::llround(std::ceil(low / step - 1e-6)); count <= last; ++count)
    multiples.push_back(static_cast<double>(count) * step);
  return multiples;
}

ChartAxis count_axis(double low, double high) {
  if (low == high) return {.low = low - 1, .high = high + 1, .ticks = {low}};
  return {.low = low, .high = high, .ticks = multiples_between(low, high, std::max(1.0, round_step(high - low)))};
}

ChartAxis value_axis(double low, double high, bool from_zero) {
  if (from_zero) low = std::min(low, 0.0);
  const bool is_log = low > 1e-300 && high >= 100 * low;
  if (is_log) {
    low = std::log10(low);
    high = std::log10(high);
  } else if (high - low <= std::max(1e-7 * std::abs(high), 1e-300)) {
    const double margin = std::abs(high) > 1e-299 ? std::abs(high) / 10 : 1;
    low -= margin;
    high += margin;
  }
  const double step = std::max(round_step(high - low), is_log ? 1.0 : 0.0);
  ChartAxis axis{std::floor(low / step + 1e-6) * step, std::ceil(high / step - 1e-6) * step, is_log};
  if (is_log) axis = {std::floor(low), std::ceil(high), is_log};
  axis.ticks = multiples_between(axis.low, axis.high, step);
  if (is_log) {
    for (double& tick : axis.ticks) tick = std::pow(10, tick);
  } else {
    axis.digits = std::max(4, static_cast<int>(std::log10(std::max(-axis.low, axis.high) / step)) + 2);
  }
  return axis;
}

// Larger ones would overflow the axis.
bool is_drawn(const ReportPoint& point) { return std::abs(point.value) < 1e300; }

std::string pixels(double position) { return readable_number(std::round(position * 10) / 10); }

std::string svg_line(double x1, double y1, double x2, double y2, const std::string& attributes = {}) {
  return c10::str("<line x1=\"", pixels(x1), "\" y1=\"", pixels(y1), "\" x2=\"", pixels(x2), "\" y2=\"", pixels(y2),
                  '"', attributes, "/>");
}

std::string svg_text(double x, double y, const char* anchor, const std::string& text) {
  return html_element("text", text,
                      c10::str("x=\"", pixels(x), "\" y=\"", pixels(y), "\" text-anchor=\"", anchor, '"'));
}

std::string svg_image(const std::string& shapes, const std::string& title) {
  return html_element("svg", shapes,
                      c10::str("viewBox=\"0 0 344 222\" role=\"img\" aria-label=\"", html_escape(title), '"'));
}

struct Plot {
  [[nodiscard]] double x_at(double count) const { return left + 6 + x.share(count) * (plot_right - left - 12); }
  [[nodiscard]] double x_of(const ReportPoint& point) const {
    return x_at(static_cast<double>(by_epoch ? point.epoch : point.step));
  }
  [[nodiscard]] double y_at(double value) const { return plot_bottom - y.share(value) * (plot_bottom - plot_top); }

  void make_room_for_labels() {
    for (const double tick : y.ticks)
      left = std::max(left, 10 + 6.6 * static_cast<double>(readable_number(tick, y.digits).size()));
  }

  [[nodiscard]] std::string grid(const std::string& x_label) const {
    std::string svg;
    for (const double tick : y.ticks) {
      svg += svg_line(left, y_at(tick), plot_right, y_at(tick));
      svg += svg_text(left - 6, y_at(tick) + 4, "end", readable_number(tick, y.digits));
    }
    const bool is_crowded = x.high >= 1e5 && x.ticks.size() > 4;
    for (size_t index = 0; index < x.ticks.size(); index += is_crowded ? 2 : 1)
      svg += svg_text(x_at(x.ticks[index]), plot_bottom + 16, "middle", readable_number(x.ticks[index], x.digits));
    svg += svg_text((left + plot_right) / 2, plot_bottom + 32, "middle", html_escape(x_label));
    return y.is_log ? svg + svg_text(0, plot_bottom + 32, "start", "log scale") : svg;
  }

  [[nodiscard]] std::string curve(const ChartLine& line) const {
    const auto& points = line.points;
    const size_t hover_stride = points.size() / 100 + 1;
    std::string path;
    std::string dots;
    for (size_t at = 0; at < points.size(); ++at) {
      const ReportPoint& point = points[at];
      if (!is_drawn(point)) continue;
      const bool continues = at > 0 && is_drawn(points[at - 1]);
      const bool is_alone = !continues && (at + 1 == points.size() || !is_drawn(points[at + 1]));
      const std::string across = pixels(x_of(point));
      const std::string down = pixels(y_at(point.value));
      path += c10::str(continues ? 'L' : 'M', across, ' ', down);
      const bool stands_out = is_alone || points.size() <= 30 || point.step == best_step;
      if (!stands_out && at % hover_stride != 0 && at + 1 < points.size()) continue;
      const std::string title = c10::str(html_escape(line.name), ": ", readable_number(point.value, 6),
                                         by_epoch ? " at epoch " : " at step ", by_epoch ? point.epoch : point.step);
      dots += html_element("circle", html_element("title", title),
                           c10::str("cx=\"", across, "\" cy=\"", down, "\" r=\"", is_alone ? "3.5" : "2.4", '"',
                                    stands_out ? "" : " class=\"quiet\""));
    }
    return html_element("g", c10::str("<path d=\"", path, "\"/>", dots), c10::str("class=\"s", line.colour, '"'));
  }

  ChartAxis x;
  ChartAxis y;
  bool by_epoch;
  int64_t best_step;
  double left = 0;
};

std::string chart_svg(const Chart& chart) {
  std::vector<double> counts;
  std::vector<double> values;
  for (const ChartLine& line : chart.lines) {
    for (const ReportPoint& point : line.points) {
      counts.push_back(static_cast<double>(chart.by_epoch ? point.epoch : point.step));
      if (is_drawn(point)) values.push_back(point.value);
    }
  }
  if (values.empty()) return html_element("p", "No value was finite.", "class=\"note\"");
  Plot plot{count_axis(std::ranges::min(counts), std::ranges::max(counts)),
            value_axis(std::ranges::min(values), std::ranges::max(values), chart.from_zero), chart.by_epoch,
            chart.best ? chart.best->step : -1};
  plot.make_room_for_labels();

  std::string svg = plot.grid(chart.by_epoch ? "epoch" : "step");
  if (const double at = chart.best ? plot.x_of(*chart.best) : 0; at >= plot.left && at <= plot_right)
    svg += svg_line(at, plot_top, at, plot_bottom, " class=\"best\"");
  for (const ChartLine& line : chart.lines) svg += plot.curve(line);
  svg = svg_image(svg, chart.title);
  if (values.size() < counts.size())
    svg += html_element("p", "Values that are not finite leave gaps.", "class=\"note\"");
  return svg;
}

}  // namespace

std::string chart_card(const Chart& chart) {
  std::string legend;
  for (const ChartLine& line : chart.lines) {
    const std::string name = line.name == chart.title ? "" : html_escape(line.name) + ", ";
    legend += html_element("span", c10::str("● ", name, "last ", readable_number(line.points.back().value)),
                           c10::str("class=\"s", line.colour, '"'));
  }
  return html_card(chart.title, {}, html_element("div", legend, "class=\"legend\"") + chart_svg(chart));
}

std::string scatter_card(const Scatter& scatter) {
  auto points = scatter.points;
  std::erase_if(points, [](const auto& point) { return !std::isfinite(point.first) || !std::isfinite(point.second); });
  if (points.empty()) return {};
  const auto [left, right] = std::ranges::minmax(points | std::views::keys);
  const auto [bottom, top] = std::ranges::minmax(points | std::views::values);
  Plot plot{value_axis(left, right, /*from_zero=*/false), value_axis(bottom, top, /*from_zero=*/false),
            /*by_epoch=*/false, /*best_step=*/-1};
  if (const double high = std::max(right, top); scatter.has_diagonal)
    plot.x = plot.y = value_axis(std::min(left, bottom), high, /*from_zero=*/high <= 1);
  plot.make_room_for_labels();
  std::string dots;
  for (const auto& [x, y] : points)
    dots += c10::str("<circle cx=\"", pixels(plot.x_at(x)), "\" cy=\"", pixels(plot.y_at(y)), "\" r=\"2.4\"/>");
  const std::string diagonal =
      scatter.has_diagonal ? svg_line(plot.left + 6, plot_bottom, plot_right - 6, plot_top, " class=\"best\"") : "";
  dots = html_element("g", dots, points.size() > 50 ? "class=\"s0 cloud\"" : "class=\"s0\"");
  return html_card(scatter.title, scatter.note, svg_image(plot.grid(scatter.x_label) + diagonal + dots, scatter.title));
}

}  // namespace kindling::detail

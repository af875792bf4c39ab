#include <kindling/handlers/detail/report_page.hpp>

#include <algorithm>
#include <array>
#include <cmath>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/handlers/detail/report_chart.hpp>
#include <kindling/handlers/detail/report_markup.hpp>
#include <kindling/handlers/detail/report_tables.hpp>

namespace kindling::detail {
namespace {

bool is_throughput(const std::string& name) { return name == report_rate || name == report_seconds; }

std::string status_badge(std::string status) {
  const char* tone = status == "failed" ? "bad" : (status == "interrupted" ? "warn" : "good");
  if (status == "running" || status == "not started") tone = "";
  std::ranges::replace(status, '_', ' ');
  return html_element("span", html_escape(status), c10::str("class=\"status ", tone, '"'));
}

std::string overview_card(const ReportContent& content) {
  const ReportHistory& history = content.history;
  const int64_t last_step = history.epochs().items.empty() ? 0 : history.epochs().items.back().step;
  std::vector<NamedText> facts{{"epochs finished", with_commas(history.epochs().count)},
                               {"steps", with_commas(std::max(content.reached.global_step, last_step))}};
  if (const double seconds = history.seconds(); seconds > 0) {
    facts.push_back(
        {"training time", seconds < 1 ? readable_number(seconds * 1000, 3) + "ms" : format_duration(seconds)});
    facts.push_back({report_rate, readable_number(history.samples() / seconds)});
  }
  std::erase_if(facts, [&](const NamedText& fact) { return find_named(content.facts, fact.name) != nullptr; });
  facts.insert(facts.end(), content.facts.begin(), content.facts.end());
  return facts_card("Overview", facts);
}

std::string best_card(const ReportHistory& history) {
  const ReportBest* best = history.best();
  if (best == nullptr) return {};
  const ReportRow& row = *best->row;
  std::vector<NamedText> facts;
  for (size_t index = 0; index < history.curves().size(); ++index) {
    const std::string& name = history.curves()[index].name;
    if (row.value(index) && !is_throughput(name)) facts.push_back({name, readable_number(*row.value(index), 6)});
  }
  const Monitor& by = best->monitor;
  return facts_card(c10::str("Best epoch: ", with_commas(row.epoch),
                             row.ends_epoch ? "" : c10::str(" at step ", with_commas(row.step)), ", by ",
                             by.goal() == Goal::minimize ? "lowest " : "highest ", by.options().metric),
                    facts);
}

// "train/X", "val/X" and "test/X" share the chart "X".
std::vector<Chart> charts_of(const ReportHistory& history) {
  constexpr std::array<std::string_view, 3> splits{"train/", "val/", "test/"};
  const ReportRow* best = history.best() != nullptr ? &*history.best()->row : nullptr;
  std::vector<Chart> charts;
  for (size_t index = 0; index < history.curves().size(); ++index) {
    const ReportCurve& curve = history.curves()[index];
    if (curve.points.items.empty()) continue;
    ChartLine line{.name = curve.name, .points = curve.points.items};
    std::string title = curve.name;
    for (int split = 0; split < std::ssize(splits); ++split) {
      if (!curve.name.starts_with(splits.at(split))) continue;
      title.erase(0, splits.at(split).size());
      line.colour = split;
    }
    const auto found = std::ranges::find(charts, title, &Chart::title);
    Chart& chart = found != charts.end() ? *found : charts.emplace_back(Chart{title});
    chart.by_epoch = chart.by_epoch && curve.by_epoch;
    chart.from_zero = is_throughput(title);
    if (best != nullptr && !chart.from_zero) {
      if (best->ends_epoch || !chart.by_epoch) chart.best = ReportPoint{best->epoch, best->step};
      const auto place = std::ranges::lower_bound(line.points, best->step, {}, &ReportPoint::step);
      if (best->value(index) && (place == line.points.end() || place->step != best->step))
        line.points.insert(place, {best->epoch, best->step, *best->value(index)});
    }
    chart.lines.push_back(std::move(line));
  }
  return charts;
}

std::string curve_sections(const ReportHistory& history) {
  std::string curves;
  std::string throughput;
  for (const Chart& chart : charts_of(history)) (chart.from_zero ? throughput : curves) += chart_card(chart) + '\n';
  std::string note = history.best() != nullptr ? "The dashed line marks the best epoch. " : "";
  if (std::ranges::any_of(history.curves(), [](const ReportCurve& curve) { return curve.points.stride > 1; }))
    note += "Long curves are thinned out, and may miss short spikes. ";
  if (history.is_full()) note += c10::str("Only the first ", ReportHistory::most_names, " names are shown.");
  return card_section("Curves", note, curves, "cards") +
         card_section("Throughput", "By the host's clock, without validation.", throughput, "cards");
}

}  // namespace

std::string report_page(const ReportContent& content) {
  const ReportHistory& history = content.history;
  const std::string title = content.title.empty() ? "Training run" : content.title;
  std::string body = html_element("header", html_element("h1", html_escape(title)) + status_badge(content.status));
  if (!content.error.empty()) body += html_element("pre", html_escape(content.error), "class=\"bad\"");
  body += html_element("div", overview_card(content) + best_card(history), "class=\"cards wide\"");
  body += card_section("What the model has learnt", {}, content.explanation, "cards wide");
  body += curve_sections(history);
  std::string tensors;
  for (const ReportTensor& tensor : history.tensors()) tensors += tensor_card(tensor, content.class_names) + '\n';
  body += card_section("Latest values", {}, tensors, "cards wide");
  body += "\n<h2>Epochs</h2>";
  body += history.epochs().count > 0 ? epochs_card(history) : "<p class=\"note\">No epoch has finished.</p>";
  for (const auto& [heading, text] : content.sections)
    body += c10::str("\n<h2>", html_escape(heading), "</h2><pre>\n", html_escape(text), "</pre>");
  return html_page(title, body);
}

}  // namespace kindling::detail

// The command "compare".
#include <fstream>
#include <iostream>
#include <ranges>
#include <set>

#include <kindling/apps/trainer/commands/commands.hpp>
#include <kindling/apps/trainer/run_folder/output_file.hpp>
#include <kindling/apps/trainer/run_folder/run_folder.hpp>
#include <kindling/apps/trainer/sweep/folder.hpp>
#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/table/detail/cells.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/handlers/detail/report_chart.hpp>
#include <kindling/handlers/detail/report_markup.hpp>
#include <kindling/handlers/detail/report_tables.hpp>

namespace kindling::trainer::detail {
namespace {

namespace html = kindling::detail;
using Cells = std::map<std::string, std::string>;
using TextRows = std::vector<std::vector<std::string>>;

struct ComparedRun {
  std::string name;
  std::filesystem::path folder;
  std::string status{};
  Cells scores{};
  Cells settings{};
};

Json summary_in(const std::filesystem::path& folder) {
  const Json summary = Json::parse(std::ifstream(folder / run_file::summary), nullptr, /*allow_exceptions=*/false);
  return summary.is_object() ? summary : Json::object();
}

ComparedRun read_compared_run(const std::filesystem::path& given) {
  ComparedRun run{given.string(), runs_in(given).front()};
  if (std::error_code ignored; !std::filesystem::exists(run.folder / run_file::config, ignored))
    throw InputError(run.folder.string(), " is not a run's folder: it has no config.json");
  Json config = Document(run.folder / run_file::config).root();
  // Their order means little, so the handlers go by their types.
  const Json handlers = std::exchange(config["handlers"], Json::object());
  for (const Json& handler : handlers) {
    if (!handler.is_object()) continue;
    Json& entry = config["handlers"][plain_text(handler.value("type", Json()))] = handler;
    entry.erase("type");
  }
  run.settings = flattened(config);

  // A sweep's summary has the best run's scores over the folds.
  const Json summary = summary_in(given);
  if (const Json folds = summary.value("folds", Json(0)); folds != 0) run.settings["sweep.folds"] = to_text(folds);
  run.status = plain_text(summary.value("status", Json("unfinished")));
  const Json metrics =
      summary.value(Json::json_pointer(run.folder == given ? "/metrics" : "/best/metrics"), Json::object());
  for (const auto& [name, value] : metrics.items()) {
    if (value.is_number()) run.scores[name] = html::readable_number(value, 5);
  }
  return run;
}

// The held-out scores, or if there are none the training's.
std::vector<std::string> score_names(const std::vector<ComparedRun>& runs) {
  std::vector<std::string> names;
  for (const std::string prefix : {"val/", "test/", "train/"}) {
    if (prefix == "train/" && !names.empty()) break;
    std::set<std::string> found;
    for (const ComparedRun& run : runs) {
      for (const auto& score : run.scores) {
        if (score.first.starts_with(prefix)) found.insert(score.first);
      }
    }
    names.insert(names.end(), found.begin(), found.end());
  }
  return names;
}

std::string cell_in(const Cells& cells, const std::string& key) { return cells.contains(key) ? cells.at(key) : "-"; }

// A key of a part, such as the optimizer, is compared only among the runs whose type of that part has the key.
std::vector<std::string> differing_keys(const std::vector<ComparedRun>& runs) {
  std::set<std::string> keys;
  for (const ComparedRun& run : runs) {
    for (const auto& setting : run.settings) {
      const std::string& key = setting.first;
      const std::string type = key.substr(0, key.find('.')) + ".type";
      const auto differs = [&](const ComparedRun& other) {
        const bool is_comparable =
            key == type || other.settings.contains(key) || cell_in(other.settings, type) == cell_in(run.settings, type);
        return is_comparable && cell_in(other.settings, key) != setting.second;
      };
      if (std::ranges::any_of(runs, differs)) keys.insert(key);
    }
  }
  return {keys.begin(), keys.end()};
}

TextRows comparison_of(const std::vector<ComparedRun>& runs) {
  TextRows rows{{"run", "status"}};
  for (const ComparedRun& run : runs) rows.push_back({run.name, run.status});
  const auto add_columns = [&](const std::vector<std::string>& names, Cells ComparedRun::* cells) {
    for (const std::string& name : names) {
      rows.front().push_back(name);
      for (size_t i = 0; i < runs.size(); ++i) rows[i + 1].push_back(cell_in(runs[i].*cells, name));
    }
  };
  add_columns(score_names(runs), &ComparedRun::scores);
  add_columns(differing_keys(runs), &ComparedRun::settings);
  return rows;
}

void print_aligned(TextRows rows) {
  const auto letters = [](const std::string& text) {
    return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
  };
  std::vector<int64_t> widths(rows.front().size());
  for (auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = html::printable(row[i].starts_with("[{") ? html::shortened(row[i]) : row[i]);  // The page has it whole.
      widths[i] = std::max(widths[i], letters(row[i]));
    }
  }
  for (auto& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) row[i].append(widths[i] - letters(row[i]), ' ');
    std::cout << html::join(row, "  ") << '\n';
  }
}

// What the run has logged at the end of each epoch.
std::map<std::string, html::Thinned<html::ReportPoint>> curves_of(const ComparedRun& run) {
  std::map<std::string, html::Thinned<html::ReportPoint>> curves;
  std::ifstream log(run.folder / run_file::json_log);
  if (!log) warn(c10::str(run.name, " has no ", run_file::json_log, ", so the page lacks its curves"));
  for (std::string line; std::getline(log, line);) {
    const Json row = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!row.is_object() || row.value("event", Json()) != "epoch" || !row.value("epoch", Json()).is_number()) continue;
    for (const auto& [name, value] : row.items()) {
      if (value.is_number() && name != "epoch" && name != "iteration" && name != "global_step")
        curves[name].add({row["epoch"], row["epoch"], value});
    }
  }
  return curves;
}

std::string comparison_page(const std::vector<ComparedRun>& runs, const TextRows& rows) {
  std::map<std::string, html::Chart> charts;
  for (int place = 0; const ComparedRun& run : runs) {
    for (auto& [name, points] : curves_of(run))
      charts.try_emplace(name, html::Chart{name})
          .first->second.lines.push_back({run.name, place % 8, std::move(points.items)});
    ++place;
  }
  std::string cards;
  for (const auto& chart : charts | std::views::reverse) cards += html::chart_card(chart.second);
  const std::string title = "Comparison of " + html::counted(std::ssize(runs), "run");
  const std::string table = html::table_card("Scores, and the settings that differ", {}, rows);
  return html::html_page(title, html::html_element("header", html::html_element("h1", title)) + table +
                                    html::card_section("Curves", {}, cards, "cards"));
}

}  // namespace

int compare(const Arguments& arguments, const Registry& /*registry*/) {
  if (!arguments.out.empty() && arguments.out.extension() != ".html")
    throw InputError("--out names the page to write, so it must end in .html, unlike ", arguments.out.string());
  std::vector<ComparedRun> runs;
  std::ranges::transform(arguments.operands, std::back_inserter(runs), read_compared_run);
  const TextRows rows = comparison_of(runs);
  if (!arguments.out.empty()) {
    prepare_output_file(arguments.out, OutputKind::page);
    kindling::detail::write_file(arguments.out, comparison_page(runs, rows));
  }
  print_aligned(rows);
  return 0;
}

}  // namespace kindling::trainer::detail

// A sweep's report.html.
#include <cmath>

#include <kindling/apps/trainer/sweep/results.hpp>
#include <kindling/engine/base/detail/names.hpp>
#include <kindling/handlers/detail/report_chart.hpp>
#include <kindling/handlers/detail/report_markup.hpp>
#include <kindling/handlers/detail/report_tables.hpp>

namespace kindling::trainer::detail {
namespace {

namespace html = kindling::detail;

std::string score_text(double score) { return std::isnan(score) ? "" : html::readable_number(score, 5); }

std::string best_trial_cards(const SweepPlan& plan, const Standings& standings, const Json& summary) {
  const Json& best = summary["best"];
  std::vector<NamedText> facts;
  for (const auto& [key, value] : best["parameters"].items()) facts.push_back({key, plain_text(value)});
  const auto add_scores = [&](const Json& metrics) {
    for (const auto& [name, value] : metrics.items()) {
      if (value.is_number()) facts.push_back({name, score_text(value)});
    }
  };
  add_scores(best["metrics"]);
  std::string cards =
      html::facts_card(c10::str("The best of ", plan.outline(), ", by ", standings.maximizes ? "highest " : "lowest ",
                                standings.metric, ": trial ", to_text(best["trial"])),
                       facts);
  if (summary.contains("average")) {
    facts = {{"trials", to_text(summary["average"]["trials"])}};
    add_scores(summary["average"]["metrics"]);
    cards += html::facts_card("The average of the best trials, which predictions use", facts);
  }
  const std::vector<double> scores = standings.fold_scores_of(last_record(standings, best["trial"].get<size_t>() - 1));
  if (scores.empty()) return cards;
  std::vector<std::string> names;
  for (size_t fold = 1; fold <= scores.size(); ++fold) names.push_back(c10::str("fold ", fold));
  const std::string note = "Their standard deviation is " + html::readable_number(deviation_of(scores), 3) + '.';
  return cards + html::bars_card("Its " + standings.metric + " in each fold", note, names, scores);
}

// Only the first round has all the trials.
std::string parameter_card(const std::string& key, const SweepPlan& plan, const Standings& standings) {
  const std::vector<size_t> ranking = standings.ranking(0);
  const auto value_of = [&](size_t trial) -> const Json& { return plan.settings()[trial][key]; };
  const auto score_of = [&](size_t trial) { return standings.score_of(standings.rounds.front().at(trial)); };
  if (std::ranges::all_of(ranking, [&](size_t trial) { return value_of(trial).is_number(); })) {
    html::Scatter scatter{
        .title = key, .note = standings.metric + " of each trial.", .x_label = key, .has_diagonal = false};
    for (const size_t trial : ranking) scatter.points.emplace_back(value_of(trial), score_of(trial));
    return html::scatter_card(scatter);
  }
  std::vector<std::string> values;
  std::vector<double> scores;
  for (const size_t trial : ranking) {
    if (std::ranges::count(values, plain_text(value_of(trial))) > 0) continue;
    values.push_back(plain_text(value_of(trial)));
    scores.push_back(score_of(trial));
  }
  return html::bars_card(key, "The best " + standings.metric + " with each value.", values, scores);
}

std::string ranking_card(const SweepPlan& plan, const Standings& standings) {
  std::vector<size_t> order = standings.leaders(plan.settings().size());
  for (size_t trial = 0; trial < plan.settings().size(); ++trial) {
    if (last_record(standings, trial).contains("error")) order.push_back(trial);
  }
  std::vector<std::vector<std::string>> rows{{"trial", standings.metric}};
  if (plan.options().folds > 0) rows.front().emplace_back("deviation of folds");
  for (const auto& item : plan.settings().front().items()) rows.front().push_back(item.key());
  rows.front().emplace_back("status");
  for (const size_t trial : order) {
    const Json record = last_record(standings, trial);
    std::vector<std::string> row{std::to_string(trial + 1), score_text(standings.score_of(record))};
    if (plan.options().folds > 0) row.push_back(score_text(deviation_of(standings.fold_scores_of(record))));
    for (const Json& value : plan.settings()[trial]) row.push_back(plain_text(value));
    const bool is_stopped = record["status"] == "stopped";
    row.push_back(plain_text(record["status"]) +
                  (is_stopped ? c10::str(" after round ", standings.round_reached(trial) + 1) : ""));
    rows.push_back(std::move(row));
  }
  return html::table_card("From the best down", "trials.csv has all their metrics, and the cause of each failure.",
                          rows);
}

}  // namespace

std::string sweep_page(const std::string& title, const SweepPlan& plan, const Standings& standings,
                       const Json& summary) {
  std::string body = html::html_element("header", html::html_element("h1", html::html_escape(title)));
  body += html::html_element("div", best_trial_cards(plan, standings, summary), "class=\"cards wide\"");
  std::string parameters;
  for (const auto& item : plan.settings().front().items()) parameters += parameter_card(item.key(), plan, standings);
  const char* note =
      standings.rounds.size() > 1 ? "These are the scores of the first round, which all trials had." : "";
  body += html::card_section("Parameters", note, parameters, "cards");
  return html::html_page(title, body + html::card_section("Trials", {}, ranking_card(plan, standings), "cards wide"));
}

}  // namespace kindling::trainer::detail

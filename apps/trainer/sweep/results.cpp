#include <kindling/apps/trainer/sweep/results.hpp>

#include <cmath>
#include <numeric>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/io/detail/csv_text.hpp>

namespace kindling::trainer::detail {
namespace {

// A trial's cells by column.
Json row_of(const SweepPlan& plan, const Standings& standings, size_t trial) {
  const Json record = last_record(standings, trial);
  Json row{{"trial", trial + 1}, {"status", record["status"]}, {"score", standings.score_of(record)}};
  row.update(plan.settings()[trial]);
  if (standings.rounds.size() > 1) row["round"] = standings.round_reached(trial) + 1;
  std::vector<double> scores = standings.fold_scores_of(record);
  scores.resize(plan.options().folds, NAN);
  if (!scores.empty()) row["fold_deviation"] = deviation_of(scores);
  for (size_t fold = 0; fold < scores.size(); ++fold) row[c10::str("fold_", fold + 1)] = scores[fold];
  row["error"] = record.value("error", "");
  const Json metrics = record.value("metrics", Json::object());
  for (const auto& [name, value] : metrics.items()) row[name] = value.is_number() ? value.get<double>() : NAN;
  return row;
}

}  // namespace

double deviation_of(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / count);
}

Json last_record(const Standings& standings, size_t trial) {
  const size_t round = standings.round_reached(trial);
  Json record = standings.rounds[round].at(trial);
  if (record["status"] == "completed" && round + 1 < standings.rounds.size()) record["status"] = "stopped";
  return record;
}

std::string trials_table(const SweepPlan& plan, const Standings& standings) {
  std::vector<Json> rows;
  Json header = Json::object();
  for (size_t trial = 0; trial < plan.settings().size(); ++trial) {
    for (const auto& cell : rows.emplace_back(row_of(plan, standings, trial)).items()) header[cell.key()] = cell.key();
  }
  header.erase("error");
  header["error"] = "error";
  rows.insert(rows.begin(), header);
  std::string text;
  for (const Json& row : rows) {
    std::vector<std::string> cells;
    for (const auto& column : header.items()) {
      const Json value = row.value(column.key(), Json(""));
      const bool is_nan = value.is_number_float() && std::isnan(value.get<double>());
      cells.push_back(is_nan ? "" : kindling::detail::csv_cell(plain_text(value)));
    }
    text += kindling::detail::join(cells, ",") + '\n';
  }
  return text;
}

Json sweep_summary(const SweepPlan& plan, const Standings& standings, size_t best) {
  const Json record = last_record(standings, best);
  Json winner{{"trial", best + 1}, {"score", standings.score_of(record)}, {"parameters", plan.settings()[best]}};
  if (const std::vector<double> scores = standings.fold_scores_of(record); !scores.empty())
    winner.update({{"fold_scores", scores}, {"fold_deviation", deviation_of(scores)}});
  winner["metrics"] = record["metrics"];
  int64_t failed = 0;
  for (size_t trial = 0; trial < plan.settings().size(); ++trial)
    failed += last_record(standings, trial).contains("error") ? 1 : 0;
  return {{"status", "completed"},
          {"metric", standings.metric},
          {"goal", standings.maximizes ? "maximize" : "minimize"},
          {"trials", plan.settings().size()},
          {"failed", failed},
          {"folds", plan.options().folds},
          {"best", winner}};
}

}  // namespace kindling::trainer::detail

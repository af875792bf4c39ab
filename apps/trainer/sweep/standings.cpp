#include <kindling/apps/trainer/sweep/standings.hpp>

#include <cmath>

namespace kindling::trainer::detail {

double Standings::score_in(const Json& metrics) const {
  const Json score = metrics.value(metric, Json());
  return score.is_number() ? score.get<double>() : NAN;
}

std::vector<double> Standings::fold_scores_of(const Json& record) const {
  std::vector<double> scores;
  for (const Json& fold : record.value("folds", Json::array())) scores.push_back(score_in(fold));
  return scores;
}

bool Standings::is_ahead(size_t trial, size_t other, size_t round) const {
  const auto key = [&](size_t one) { return std::pair(score_of(rounds[round].at(one)) * (maximizes ? -1 : 1), one); };
  return key(trial) < key(other);
}

std::vector<size_t> Standings::ranking(size_t round) const {
  std::vector<size_t> trials;
  for (const auto& [trial, record] : rounds[round]) {
    if (!std::isnan(score_of(record))) trials.push_back(trial);
  }
  std::ranges::sort(trials, [&](size_t trial, size_t other) { return is_ahead(trial, other, round); });
  return trials;
}

std::vector<size_t> Standings::leaders(size_t count) const {
  std::vector<size_t> trials;
  for (size_t round = rounds.size(); round-- > 0;) {
    for (const size_t trial : ranking(round)) {
      if (trials.size() < count && round_reached(trial) == round) trials.push_back(trial);
    }
  }
  return trials;
}

size_t Standings::round_reached(size_t trial) const {
  size_t round = 0;
  while (round + 1 < rounds.size() && rounds[round + 1].contains(trial)) ++round;
  return round;
}

int64_t Standings::shortening(size_t round) const {
  return round + 1 == rounds.size() ? 1 : halving * shortening(round + 1);
}

}  // namespace kindling::trainer::detail

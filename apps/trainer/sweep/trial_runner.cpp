#include <kindling/apps/trainer/sweep/trial_runner.hpp>

#include <kindling/handlers/detail/report_markup.hpp>

namespace kindling::trainer::detail {
namespace {

using RequestKind = TrialRequest::Kind;

bool has_completed(const Json& answer) { return answer["status"] == "completed"; }

}  // namespace

TrialRunner::TrialRunner(const Document& config, const SweepPlan& plan, const SweepFolder& folder,
                         std::vector<uint64_t> stamps, size_t workers, const char* const* argv)
    : config_(config), plan_(plan), folder_(folder), stamps_(std::move(stamps)), workers_(workers, argv) {}

void TrialRunner::ask(const TrialRequest& request, const Workers::Receiver& receiver, bool is_urgent) {
  const auto receive = [this, request, receiver](Json answer) {
    if (answer["status"] == "fatal") throw Error(answer["error"].get<std::string>());
    if (request.kind != RequestKind::check) {
      for (const Json& warning : answer.value("warnings", Json::array())) {
        if (shown_.insert(warning).second) warn(plan_.name_of(request.attempt.trial) + ": " + plain_text(warning));
      }
      answer.erase("warnings");
    }
    receiver(answer);
  };
  workers_.ask(message_for(request, config_, folder_, stamps_), receive, is_urgent);
}

void TrialRunner::check() {
  std::vector<Json> checks(plan_.settings().size());
  // The answers are heeded in order, so that the error does not depend on the workers.
  size_t heeded = 0;
  for (size_t trial = 0; trial < checks.size(); ++trial) {
    ask({RequestKind::check, {trial, 0}}, [&, trial](const Json& answer) {
      checks[trial] = answer;
      for (; heeded < checks.size() && !checks[heeded].is_null(); ++heeded) {
        for (const Json& warning : checks[heeded].value("warnings", Json::array())) warn(*shown_.insert(warning).first);
        if (checks[heeded]["status"] == "refused")
          throw InputError(plan_.name_of(heeded), ": ", checks[heeded]["error"].get<std::string>());
      }
    });
  }
  workers_.wait_for_all();
  if (std::ranges::none_of(checks, has_completed))
    throw Error("no trial can be started; ", plan_.name_of(0), ": ", checks.front()["error"].get<std::string>());
  std::erase_if(checks, std::not_fn(has_completed));
  settle_metric(checks);

  // The last round compares at least two trials, and the first trains for at least an epoch.
  int64_t epochs = 0;
  for (const Json& check : checks) epochs = std::max(epochs, check["epochs"].get<int64_t>());
  standings_.halving = plan_.options().halving.value_or(1);
  standings_.rounds.resize(1);
  for (size_t trials = survivors_of(plan_.settings().size()); standings_.halving > 1 && trials >= 2;
       trials = survivors_of(trials)) {
    if (standings_.shortening(0) * standings_.halving <= epochs) standings_.rounds.emplace_back();
  }
  if (standings_.halving > 1 && standings_.rounds.size() == 1)
    warn("there is no halving, which needs more trials than sweep.halving, and at least that many epochs");
}

void TrialRunner::settle_metric(const std::vector<Json>& checks) {
  standings_.metric = plan_.options().metric.value_or(checks.front()["goals"].begin().key());
  for (const Json& check : checks) {
    if (check["goals"].contains(standings_.metric)) continue;
    std::vector<std::string> known;
    for (const auto& item : check["goals"].items()) known.push_back(item.key());
    throw InputError(plan_.place("metric"), ": the trials cannot be ranked by \"", standings_.metric,
                     "\"; the choices are ", kindling::detail::join(known), R"(, and any that you add to "metrics")");
  }
  standings_.maximizes = checks.front()["goals"][standings_.metric] == "maximize";
}

size_t TrialRunner::survivors_of(size_t trials) const { return (trials + standings_.halving - 1) / standings_.halving; }

double TrialRunner::work_of_trial(size_t round) const { return 1 / static_cast<double>(standings_.shortening(round)); }

double TrialRunner::work_after_first_round() const {
  double work = 0;
  size_t trials = plan_.settings().size();
  for (size_t round = 1; round < standings_.rounds.size(); ++round) {
    trials = survivors_of(trials);
    work += static_cast<double>(trials) * work_of_trial(round);
  }
  return work;
}

bool TrialRunner::load_record(Attempt attempt) {
  auto& records = standings_.rounds[attempt.round];
  if (records.contains(attempt.trial)) return true;
  std::optional<Json> record = folder_.record(attempt);
  if (record) records.emplace(attempt.trial, std::move(*record));
  return record.has_value();
}

void TrialRunner::run_first_round(const std::vector<size_t>& trials, bool and_the_rest) {
  expects_later_rounds_ = and_the_rest;
  progress_ = SweepProgress(static_cast<double>(trials.size()) * work_of_trial(0) +
                            (and_the_rest ? work_after_first_round() : 0));
  run_round(trials, 0);
}

size_t TrialRunner::count_first_round() {
  for (size_t trial = 0; trial < plan_.settings().size(); ++trial) load_record({trial, 0});
  return standings_.rounds.front().size();
}

std::optional<size_t> TrialRunner::finish() {
  if (!expects_later_rounds_) progress_ = SweepProgress(work_after_first_round());
  std::vector<size_t> ranking = standings_.ranking(0);
  size_t places = plan_.settings().size();
  for (size_t round = 1; round < standings_.rounds.size(); ++round) {
    places = survivors_of(places);
    ranking.resize(std::min(ranking.size(), places));
    run_round(ranking, round);
    ranking = standings_.ranking(round);
  }
  return ranking.empty() ? std::nullopt : std::optional(ranking.front());
}

void TrialRunner::run_round(const std::vector<size_t>& trials, size_t round) {
  using kindling::detail::counted;
  int64_t finished = 0;
  for (const size_t trial : trials) {
    if (load_record({trial, round})) {
      ++finished;
    } else {
      start({trial, round});
    }
  }
  progress_.skip(static_cast<double>(finished) * work_of_trial(round));
  if (const int64_t shortening = standings_.shortening(round); standings_.rounds.size() > 1) {
    print_line(std::cerr, c10::str("round ", round + 1, " of ", standings_.rounds.size(), ": ",
                                   counted(std::ssize(trials), "trial"), " with ",
                                   shortening > 1 ? c10::str("1/", shortening, " of the") : "all the", " epochs"));
  }
  if (finished > 0) print_line(std::cerr, "resuming   after " + counted(finished, "finished trial"));
  workers_.wait_for_all();
}

void TrialRunner::start(Attempt attempt) {
  const int64_t folds = std::max<int64_t>(plan_.options().folds, 1);
  const double work = work_of_trial(attempt.round) / static_cast<double>(folds);
  const auto answers = std::make_shared<std::vector<Json>>(folds);
  for (int64_t fold = 1; fold <= folds; ++fold) {
    const auto receive = [this, answers, attempt, fold](const Json& answer) {
      (*answers)[fold - 1] = answer;
      if (std::ranges::none_of(*answers, &Json::is_null)) score(attempt, *answers);
    };
    if (std::filesystem::exists(folder_.predictions(attempt, fold))) {
      progress_.skip(work);
      receive({{"status", "completed"}});
      continue;
    }
    ask({RequestKind::train, attempt, fold, standings_.shortening(attempt.round)},
        [this, work, receive](const Json& answer) {
          progress_.advance(work);
          receive(answer);
        });
  }
}

void TrialRunner::score(Attempt attempt, const std::vector<Json>& folds) {
  if (plan_.options().folds == 0) return record(attempt, folds.front());
  if (const auto failed = std::ranges::find_if_not(folds, has_completed); failed != folds.end()) {
    Json failure = *failed;
    failure["error"] = c10::str("fold ", failed - folds.begin() + 1, ": ", failure["error"].get<std::string>());
    return record(attempt, failure);
  }
  ask(
      {RequestKind::score, attempt}, [this, attempt](const Json& answer) { record(attempt, answer); },
      /*is_urgent=*/true);
}

void TrialRunner::record(Attempt attempt, Json record) {
  const double score = standings_.score_of(record);
  if (has_completed(record) && std::isnan(score))
    record = {{"status", "diverged"}, {"error", standings_.metric + " is not a finite number"}};
  folder_.write_record(attempt, record);
  const std::string outcome = has_completed(record)
                                  ? c10::str(standings_.metric, ' ', kindling::detail::readable_number(score, 5))
                                  : c10::str(plain_text(record["status"]), ": ", plain_text(record["error"]));
  progress_.print(plan_.name_of(attempt.trial) + ": " + outcome);

  auto& records = standings_.rounds[attempt.round];
  records[attempt.trial] = std::move(record);
  std::optional<size_t> beaten = attempt.trial;
  if (attempt.round + 1 == standings_.rounds.size() && !std::isnan(score) &&
      (!leader_ || standings_.is_ahead(attempt.trial, *leader_, attempt.round)))
    std::swap(beaten, leader_);
  if (beaten) folder_.remove_predictions({*beaten, attempt.round}, plan_.options().folds);
}

void TrialRunner::write_out_of_fold(size_t trial) {
  const Attempt attempt{trial, standings_.rounds.size() - 1};
  // A sweep that had ended, and has now retried a crashed trial, no longer has the predictions of its others.
  if (!std::filesystem::exists(folder_.predictions(attempt, 1))) {
    leader_.reset();
    start(attempt);
    workers_.wait_for_all();
  }
  ask({RequestKind::write_out_of_fold, attempt}, [](const Json& answer) {
    if (!has_completed(answer))
      throw Error("cannot write ", sweep_file::out_of_fold, ": ", plain_text(answer["error"]));
    if (answer["lacks_ids"] == true) {
      warn(c10::str(sweep_file::out_of_fold, " has no id columns, because some of the data's rows were left out"));
    }
  });
  workers_.wait_for_all();
}

}  // namespace kindling::trainer::detail

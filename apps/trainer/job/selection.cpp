#include <kindling/apps/trainer/job/selection.hpp>

#include <kindling/apps/trainer/catalogue/built_in.hpp>
#include <kindling/engine/base/detail/frozen_source.hpp>

namespace kindling::trainer::detail {

Selection::Selection(const Run& run, Engine& evaluator, const RunHandlers& handlers, Summary& summary,
                     const Chosen<std::optional<std::string>>& select, const std::string& usual)
    : trainer_(&run.trainer),
      evaluator_(&evaluator),
      summary_(&summary),
      model_(&run.model),
      weights_(run.model.tensors()) {
  if (!handlers.averages.empty()) {
    weights_ = handlers.averages.front()->weights();
    validates_average_ = handlers.averages.front()->use_in(evaluator);
  }
  const auto stops_by =
      handlers.stoppers.empty() ? std::nullopt : std::optional(handlers.stoppers.front()->monitor().options());
  rule_ = select.value.value_or(stops_by ? logged_name(run, *stops_by) : usual);
  if (rule_ == "last") return;
  MonitorOptions monitor = select.use([&](const auto& /*given*/) { return monitor_of(run, rule_); });
  if (stops_by && stops_by->metric == monitor.metric) monitor.goal = stops_by->goal;
  for (Report* report : handlers.reports) report->set_monitor({rule_, monitor.goal});
  best_ = std::make_shared<BestWeights>(monitor, kindling::detail::without_unsaved(*model_, weights_));
  trainer_->attach(best_);
  summary.follow(best_);
}

std::optional<int64_t> Selection::restore_best() {
  if (!best_ || !best_->stamp()) return std::nullopt;
  kindling::detail::load_saved(*model_, model_->tensors(), best_->weights());
  return best_->stamp()->epoch;
}

void Selection::settle(const JobData& data) {
  validates_average_.remove();
  const bool is_last = !restore_best();
  if (is_last) model_->tensors().copy_from(weights_);
  const bool is_within_epoch = trainer_->epoch() != summary_->selected_epoch() && trainer_->state().epoch_iteration > 0;
  if (is_last && is_within_epoch) summary_->select_open_epoch(*trainer_);
  if (trainer_->state().status == Status::interrupted) return;

  if (is_last && is_within_epoch) score(data, data.splits().validation, "val/");
  score(data, data.splits().test, "test/");
  if (const Json loss = metrics()["val/loss"]; is_last && loss.is_number()) {
    if (const std::string better = summary_->better_epoch(loss.get<double>()); !better.empty())
      warn("the last epoch is exported, with " + better);
  }
}

Json Selection::metrics() const {
  Json all = summary_->metrics();
  all.update(final_scores_);
  return all;
}

void Selection::score(const JobData& data, const Dataset& rows, const std::string& prefix) {
  if (rows.rows() == 0) return;
  std::vector<at::Tensor> exported;
  for (const auto& each : kindling::detail::without_unsaved(*model_, model_->tensors()))
    exported.push_back(each.tensor);
  trainer_->group().broadcast(exported);
  evaluator_->run(data.evaluation_loader(rows));
  add_metrics_of(*evaluator_, prefix, final_scores_);
}

}  // namespace kindling::trainer::detail

#include <kindling/handlers/detail/report_history.hpp>

#include <algorithm>

#include <kindling/engine/base/detail/names.hpp>

namespace kindling::detail {

ReportHistory::ReportHistory(std::string prefix)
    : prefix_(std::move(prefix)),
      candidates_{{Monitor({.metric = "val/loss"})}, {Monitor({.metric = prefix_ + "loss"})}} {}

template <class Named>
Named* ReportHistory::find_or_add(std::vector<Named>& list, const std::string& name) {
  if (Named* found = find_named(list, name)) return found;
  if (list.size() < most_names || name == report_rate || name == report_seconds) return &list.emplace_back(Named{name});
  is_full_ = true;
  return nullptr;
}

void ReportHistory::add(const LogRow& row) {
  const bool ends_epoch = row.event == "epoch";
  if (row.values.empty() && !ends_epoch) return;
  if (open_ && (open_->step != row.stamp.global_step || open_->epoch != row.stamp.epoch)) close_row();
  if (!open_) open_ = ReportRow{row.stamp.epoch, row.stamp.global_step};
  open_->ends_epoch = open_->ends_epoch || ends_epoch;
  for (const auto& [name, value] : row.values) {
    if (value.is_number()) {
      const ReportCurve* curve = find_or_add(curves_, name);
      if (curve == nullptr) continue;
      open_->values.resize(curves_.size());
      open_->values[curve - curves_.data()] = value.number();
    } else if (ReportTensor* latest = find_or_add(tensors_, name)) {
      *latest = {name, row.stamp.epoch, value.tensor().sizes().vec()};
      if (latest->shape.size() > 2 || std::ranges::max(latest->shape) > ReportTensor::most_classes) continue;
      const at::Tensor dense = value.tensor().to(at::kDouble).contiguous();
      latest->values.assign(dense.const_data_ptr<double>(), dense.const_data_ptr<double>() + dense.numel());
    }
  }
}

void ReportHistory::close_row() {
  if (!open_) return;
  ReportRow row = *std::exchange(open_, std::nullopt);
  for (size_t index = 0; index < row.values.size(); ++index) {
    if (!row.values[index]) continue;
    ReportCurve& curve = curves_[index];
    const bool is_later = curve.points.items.empty() || curve.points.items.back().epoch < row.epoch;
    curve.by_epoch = curve.by_epoch && row.ends_epoch && is_later;
    curve.points.add({row.epoch, row.step, *row.values[index]});
  }
  for (ReportBest& candidate : candidates_) consider(candidate, row);
  if (!row.ends_epoch) return;
  const double seconds = value_in(row, report_seconds).value_or(0);
  seconds_ += seconds;
  samples_ += seconds * value_in(row, report_rate).value_or(0);
  epochs_.add(std::move(row));
}

std::optional<double> ReportHistory::value_in(const ReportRow& row, std::string_view name) const {
  const ReportCurve* curve = find_named(curves_, name);
  return curve != nullptr ? row.value(curve - curves_.data()) : std::nullopt;
}

void ReportHistory::consider(ReportBest& best, const ReportRow& row) const {
  const std::string& metric = best.monitor.options().metric;
  // Within an epoch, the engine's own metric may stand for a few lucky batches.
  if (!row.ends_epoch && !prefix_.empty() && metric.starts_with(prefix_)) return;
  const auto value = value_in(row, metric);
  if (value && best.monitor.observe(*value)) best.row = row;
}

ReportBest ReportHistory::find_best(const MonitorOptions& options) const {
  ReportBest best{Monitor(options)};
  for (const ReportBest& known : candidates_) {
    if (known.monitor.options().metric != options.metric || known.monitor.goal() != best.monitor.goal() || !known.row)
      continue;
    consider(best, *known.row);
    return best;
  }
  for (const ReportRow& row : epochs_.items) consider(best, row);
  return best;
}

void ReportHistory::set_best(const MonitorOptions& options) { candidates_ = {find_best(options)}; }

const ReportBest* ReportHistory::best() const {
  const auto found = std::ranges::find_if(candidates_, [](const ReportBest& each) { return each.row.has_value(); });
  return found != candidates_.end() ? &*found : nullptr;
}

}  // namespace kindling::detail

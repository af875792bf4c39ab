// Saving and loading a report's history. Its numbers go into one tensor, where NaN and infinity survive.
#include <algorithm>
#include <cmath>

#include <ATen/ops/tensor.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/handlers/detail/report_history.hpp>

namespace kindling::detail {
namespace {

void require_sound(bool is_sound) {
  if (!is_sound) throw InputError("the saved history of the report is damaged");
}

// Carries fields to the saved state or from it, so that their layout is written down once.
struct HistoryArchive {
  template <class... Fields>
  void operator()(Fields&... fields) {
    (carry(fields), ...);
  }

  void carry(double& number) {
    if (!loads) return numbers.push_back(number);
    require_sound(position < numbers.size());
    number = numbers[position++];
  }
  template <std::integral Integer>
  void carry(Integer& integer) {
    auto number = static_cast<double>(integer);
    carry(number);
    require_sound(number >= 0 && number <= 0x1p53);
    integer = static_cast<Integer>(number);
  }
  void carry(std::string& text) {
    const std::string key = c10::str("name/", names++);
    if (!loads) state.set(key, text);
    text = state.text(key);
  }
  template <class T>
  void carry(std::optional<T>& item) {
    bool is_there = item.has_value();
    carry(is_there);
    if (is_there) carry(item ? *item : item.emplace());
  }
  template <class T>
  void carry(std::vector<T>& list) {
    size_t size = list.size();
    carry(size);
    require_sound(!loads || size <= numbers.size() - position);
    list.resize(size);
    for (T& item : list) carry(item);
  }
  template <class T>
  void carry(Thinned<T>& series) {
    (*this)(series.items, series.count, series.stride);
    require_sound(series.stride > 0 && series.items.empty() == (series.count == 0));
  }
  void carry(ReportPoint& point) { (*this)(point.epoch, point.step, point.value); }
  void carry(ReportCurve& curve) { (*this)(curve.name, curve.by_epoch, curve.points); }
  void carry(ReportRow& row) { (*this)(row.epoch, row.step, row.ends_epoch, row.values); }
  void carry(ReportTensor& tensor) { (*this)(tensor.name, tensor.epoch, tensor.shape, tensor.values); }

  bool loads = false;
  StateDict state{};
  std::vector<double> numbers{};
  size_t position = 0;
  int64_t names = 0;
};

}  // namespace

template <class Archive>
void ReportHistory::transfer(Archive& archive) {
  archive(curves_, tensors_, epochs_, open_, is_full_, seconds_, samples_);
  size_t count = candidates_.size();
  archive(count);
  require_sound(count <= candidates_.size());
  for (size_t index = 0; index < count; ++index) {
    MonitorOptions options = candidates_[index].monitor.options();
    bool maximizes = candidates_[index].monitor.goal() == Goal::maximize;
    archive(options.metric, maximizes, candidates_[index].row);
    options.goal = maximizes ? Goal::maximize : Goal::minimize;
    candidates_[index].monitor = Monitor(options);
  }
}

StateDict ReportHistory::save() const {
  HistoryArchive archive;
  ReportHistory(*this).transfer(archive);
  archive.state.set("numbers", at::tensor(archive.numbers, at::kDouble));
  return archive.state;
}

void ReportHistory::load(const StateDict& state) {
  ReportHistory loaded(prefix_);
  if (!state.empty()) {
    const at::Tensor numbers = state.tensor("numbers").to(at::kCPU, at::kDouble).contiguous();
    const auto* first = numbers.const_data_ptr<double>();
    HistoryArchive archive{.loads = true, .state = state, .numbers = {first, first + numbers.numel()}};
    loaded.transfer(archive);
    require_sound(!loaded.open_ || loaded.open_->values.size() <= loaded.curves_.size());
  }
  for (ReportBest& candidate : candidates_) candidate = loaded.find_best(candidate.monitor.options());
  loaded.candidates_ = std::move(candidates_);
  *this = std::move(loaded);
}

}  // namespace kindling::detail

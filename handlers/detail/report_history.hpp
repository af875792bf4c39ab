#pragma once

#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/log.hpp>
#include <kindling/engine/monitor.hpp>

namespace kindling::detail {

/// The names under which a Report logs its own measurements.
inline constexpr const char* report_rate = "samples per second";
inline constexpr const char* report_seconds = "seconds per epoch";

/// Of a growing series: the first item, the last, and those whose number is a multiple of a stride that doubles
/// whenever there are too many.
template <class T>
struct Thinned {
  static constexpr int64_t most = 512;

  void add(T item) {
    if (count > 1 && count % stride != 0) items.pop_back();  // It was there only as the last.
    if (count == most * stride) {
      const size_t first_multiple = stride == 1 ? 0 : 1;
      std::vector<T> kept{items.front()};
      for (size_t at = first_multiple + 1; at < items.size(); at += 2) kept.push_back(std::move(items[at]));
      items = std::move(kept);
      stride *= 2;
    }
    items.push_back(std::move(item));
    ++count;
  }

  std::vector<T> items{};
  int64_t count = 0;
  int64_t stride = 1;
};

struct ReportPoint {
  int64_t epoch = 0;
  int64_t step = 0;
  double value = 0;
};

struct ReportCurve {
  std::string name{};
  /// Whether each point ends another epoch. If not, it is drawn over steps.
  bool by_epoch = true;
  Thinned<ReportPoint> points{};
};

/// All the numbers that were logged at one step.
struct ReportRow {
  [[nodiscard]] std::optional<double> value(size_t curve) const {
    return curve < values.size() ? values[curve] : std::nullopt;
  }

  int64_t epoch = 0;
  int64_t step = 0;
  bool ends_epoch = false;
  /// In the order of the curves.
  std::vector<std::optional<double>> values{};
};

struct ReportTensor {
  static constexpr int64_t most_classes = 32;

  std::string name{};
  int64_t epoch = 0;
  std::vector<int64_t> shape{};
  /// Empty if there are too many to show.
  std::vector<double> values{};
};

struct ReportBest {
  Monitor monitor;
  std::optional<ReportRow> row{};
};

/// What a report remembers of a run. Its size does not depend on the run's length.
class ReportHistory {
 public:
  static constexpr size_t most_names = 200;

  /// `prefix` is that of the engine's own metrics.
  explicit ReportHistory(std::string prefix);

  void add(const LogRow& row);
  /// Rows of one step are merged, so the latest counts only after this.
  void close_row();
  void set_best(const MonitorOptions& options);

  [[nodiscard]] const std::vector<ReportCurve>& curves() const noexcept { return curves_; }
  [[nodiscard]] const std::vector<ReportTensor>& tensors() const noexcept { return tensors_; }
  [[nodiscard]] const Thinned<ReportRow>& epochs() const noexcept { return epochs_; }
  /// Null if there is none yet.
  [[nodiscard]] const ReportBest* best() const;
  /// Whether names past `most_names` were left out.
  [[nodiscard]] bool is_full() const noexcept { return is_full_; }
  /// Of the finished epochs.
  [[nodiscard]] double seconds() const noexcept { return seconds_; }
  [[nodiscard]] double samples() const noexcept { return samples_; }

  [[nodiscard]] StateDict save() const;
  /// Keeps the choice of the best. An empty state clears the history.
  void load(const StateDict& state);

 private:
  template <class Archive>
  void transfer(Archive& archive);
  template <class Named>
  Named* find_or_add(std::vector<Named>& list, const std::string& name);
  [[nodiscard]] std::optional<double> value_in(const ReportRow& row, std::string_view name) const;
  void consider(ReportBest& best, const ReportRow& row) const;
  [[nodiscard]] ReportBest find_best(const MonitorOptions& options) const;

  std::string prefix_;
  std::vector<ReportCurve> curves_;
  std::vector<ReportTensor> tensors_;
  Thinned<ReportRow> epochs_;
  std::optional<ReportRow> open_;
  /// The first that has a row counts.
  std::vector<ReportBest> candidates_;
  bool is_full_ = false;
  double seconds_ = 0;
  double samples_ = 0;
};

}  // namespace kindling::detail

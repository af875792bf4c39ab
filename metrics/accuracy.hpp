#pragma once

#include <kindling/metrics/detail/decision_metric.hpp>

namespace kindling {

/// The share of "target" labels that "prediction" gets right. With several labels per sample, each counts by itself.
class Accuracy : public detail::DecisionMetric {
 public:
  explicit Accuracy(const ClassificationOptions& options = {}) : Accuracy("Accuracy", options) {}

 protected:
  Accuracy(std::string name, const ClassificationOptions& options)
      : DecisionMetric(std::move(name), options, Keep::totals) {}

 private:
  [[nodiscard]] at::Tensor score(const MetricState& state) const final;
};

struct TopKOptions {
  std::optional<int64_t> ignore_index{};
};

/// The share of "target" labels that are among the `k` highest scores in "prediction". If two classes have equal
/// scores, the lower class ranks first, so that k = 1 equals Accuracy.
class TopKAccuracy : public Accuracy {
 public:
  explicit TopKAccuracy(int64_t k = 5, const TopKOptions& options = {});

 private:
  [[nodiscard]] at::Tensor decide(const detail::ClassifierBatch& batch) const override;

  int64_t k_;
};

}  // namespace kindling

#pragma once

#include <kindling/metrics/mean_metric.hpp>

/// Each metric scores a query by its top `k` items in "prediction" `[queries, items]`, and takes the mean over the
/// queries. "target" has each item's relevance (0 for none), or the index of each query's one relevant item. If two
/// items have equal scores, the earlier one ranks first.
namespace kindling {

struct RankingOptions {
  /// Whether a query with no relevant item is left out, rather than scored 0.
  bool skip_empty = false;
};

namespace detail {

class RankingMetric : public MeanMetric {
 public:
  [[nodiscard]] Goal goal() const final { return Goal::maximize; }

 protected:
  RankingMetric(std::string name, int64_t k, const RankingOptions& options);

  /// Each query's score, from the float64 relevances of its top items in order, and of all its items.
  [[nodiscard]] virtual at::Tensor score(const at::Tensor& top, const at::Tensor& all) const = 0;
  [[nodiscard]] int64_t k() const noexcept { return k_; }

 private:
  [[nodiscard]] Terms terms(const MetricInputs& inputs) const final;

  int64_t k_;
  RankingOptions options_;
};

}  // namespace detail

/// 1 if any of the top k items is relevant, and otherwise 0.
class HitRate : public detail::RankingMetric {
 public:
  explicit HitRate(int64_t k = 10, const RankingOptions& options = {}) : RankingMetric("HitRate", k, options) {}

 private:
  [[nodiscard]] at::Tensor score(const at::Tensor& top, const at::Tensor& all) const override;
};

/// (relevant items in the top k) / k.
class PrecisionAtK : public detail::RankingMetric {
 public:
  explicit PrecisionAtK(int64_t k = 10, const RankingOptions& options = {})
      : RankingMetric("PrecisionAtK", k, options) {}

 private:
  [[nodiscard]] at::Tensor score(const at::Tensor& top, const at::Tensor& all) const override;
};

/// (relevant items in the top k) / (all relevant items).
class RecallAtK : public detail::RankingMetric {
 public:
  explicit RecallAtK(int64_t k = 10, const RankingOptions& options = {}) : RankingMetric("RecallAtK", k, options) {}

 private:
  [[nodiscard]] at::Tensor score(const at::Tensor& top, const at::Tensor& all) const override;
};

/// 1 / (the rank of the first relevant item), or 0 if none of the top k is relevant.
class MeanReciprocalRank : public detail::RankingMetric {
 public:
  explicit MeanReciprocalRank(int64_t k = 10, const RankingOptions& options = {})
      : RankingMetric("MeanReciprocalRank", k, options) {}

 private:
  [[nodiscard]] at::Tensor score(const at::Tensor& top, const at::Tensor& all) const override;
};

/// Normalized discounted cumulative gain: the sum of relevance / log2(1 + rank), divided by the best possible sum.
class Ndcg : public detail::RankingMetric {
 public:
  explicit Ndcg(int64_t k = 10, const RankingOptions& options = {}) : RankingMetric("Ndcg", k, options) {}

 private:
  [[nodiscard]] at::Tensor score(const at::Tensor& top, const at::Tensor& all) const override;
};

}  // namespace kindling

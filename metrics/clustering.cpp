#include <kindling/metrics/clustering.hpp>

#include <algorithm>
#include <cmath>
#include <span>

#include <kindling/metrics/detail/host_sums.hpp>
#include <kindling/metrics/detail/sorting.hpp>

namespace kindling {
namespace {

struct Clusters {
  explicit Clusters(const at::Tensor& labels) {
    if (labels.size(1) != 1) throw InputError("the target must be one label per sample, but has ", labels.size(1));
    of_sample = detail::numbered(labels.flatten());
    sizes = of_sample.bincount();
  }

  [[nodiscard]] int64_t count() const { return sizes.size(0); }
  [[nodiscard]] bool can_be_scored() const { return count() >= 2 && count() < of_sample.size(0); }
  /// For each cluster, the sum of its samples' rows.
  [[nodiscard]] at::Tensor sums(const at::Tensor& rows) const {
    const int64_t width = rows.size(1);
    const at::Tensor dense = rows.contiguous();
    const at::Tensor totals = rows.new_zeros({count(), width});
    const auto* row = dense.const_data_ptr<double>();
    for (auto* first = totals.data_ptr<double>(); const int64_t cluster : clusters_of_samples()) {
      std::transform(row, row + width, first + cluster * width, first + cluster * width, std::plus());
      row += width;
    }
    return totals;
  }
  [[nodiscard]] at::Tensor means(const at::Tensor& rows) const { return sums(rows).div_(sizes.unsqueeze(1)); }
  /// `[samples, 1]`: each one's squared distance from its cluster's row of `centres`.
  [[nodiscard]] at::Tensor squared_distances(const at::Tensor& samples, const at::Tensor& centres) const {
    const int64_t width = samples.size(1);
    const at::Tensor dense = samples.contiguous();
    const at::Tensor result = samples.new_empty({samples.size(0), 1});
    const auto* rows = dense.const_data_ptr<double>();
    const auto* first = centres.const_data_ptr<double>();
    auto* distances = result.data_ptr<double>();
    at::parallel_for(0, samples.size(0), 1 + (1 << 15) / (width + 1),
                     [&, clusters = clusters_of_samples()](int64_t begin, int64_t end) {
                       for (int64_t i = begin; i < end; ++i) {
                         distances[i] = detail::sums_over_pairs<1>(
                             rows + i * width, first + clusters[i] * width, width,
                             [](auto a, auto b) { return std::array{(a - b) * (a - b)}; })[0];
                       }
                     });
    return result;
  }
  [[nodiscard]] std::span<const int64_t> clusters_of_samples() const {
    return {of_sample.const_data_ptr<int64_t>(), static_cast<size_t>(of_sample.numel())};
  }

  at::Tensor of_sample;
  at::Tensor sizes;
};

}  // namespace

double SilhouetteScore::score(const at::Tensor& samples, const at::Tensor& labels) const {
  const Clusters clusters(labels);
  if (!clusters.can_be_scored()) return NAN;
  double sum = 0;
  detail::for_each_block(samples.size(0), [&](int64_t first, int64_t count) {
    const at::Tensor own = clusters.of_sample.narrow(0, first, count).unsqueeze(0);
    const at::Tensor totals = clusters.sums(detail::distances_between(samples, samples.narrow(0, first, count)));
    const at::Tensor within = totals.gather(0, own).div_(clusters.sizes.take(own).sub(1));
    const at::Tensor nearest = totals.div_(clusters.sizes.unsqueeze(1)).scatter_(0, own, HUGE_VAL).amin(0);
    // A sample that is alone in its cluster scores 0.
    sum += nearest.sub(within).div_(nearest.maximum(within)).nansum().item<double>();
  });
  return sum / static_cast<double>(samples.size(0));
}

double DaviesBouldinScore::score(const at::Tensor& samples, const at::Tensor& labels) const {
  const Clusters clusters(labels);
  if (!clusters.can_be_scored()) return NAN;
  const at::Tensor centres = clusters.means(samples);
  const at::Tensor radii = clusters.means(clusters.squared_distances(samples, centres).sqrt_());
  const at::Tensor gaps = detail::distances_between(centres, centres);
  return radii.add(radii.t()).div_(gaps).where(gaps.ne(0), 0).amax(1).mean().item<double>();
}

double CalinskiHarabaszScore::score(const at::Tensor& samples, const at::Tensor& labels) const {
  const Clusters clusters(labels);
  if (!clusters.can_be_scored()) return NAN;
  const at::Tensor centres = clusters.means(samples);
  const auto within = clusters.squared_distances(samples, centres).sum().item<double>();
  const auto between = centres.sub(samples.mean(0)).square_().sum(1).mul_(clusters.sizes).sum().item<double>();
  const auto k = static_cast<double>(clusters.count());
  return within == 0 ? 1 : between / (k - 1) / (within / (static_cast<double>(samples.size(0)) - k));
}

}  // namespace kindling

#include <kindling/metrics/clustering.hpp>

#include <cmath>

#include <ATen/ops/_unique2.h>

namespace kindling {
namespace {

struct Clusters {
  explicit Clusters(const at::Tensor& labels) {
    if (labels.size(1) != 1) throw InputError("the target must be one label per sample, but has ", labels.size(1));
    std::tie(std::ignore, of_sample, sizes) = at::_unique2(labels.flatten(), true, true, true);
  }

  [[nodiscard]] int64_t count() const { return sizes.size(0); }
  [[nodiscard]] bool can_be_scored() const { return count() >= 2 && count() < of_sample.size(0); }
  /// For each cluster, the sum of its samples' rows.
  [[nodiscard]] at::Tensor sums(const at::Tensor& rows) const {
    return rows.new_zeros({count(), rows.size(1)}).index_add_(0, of_sample, rows);
  }
  [[nodiscard]] at::Tensor means(const at::Tensor& rows) const { return sums(rows).div_(sizes.unsqueeze(1)); }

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
  const at::Tensor radii = clusters.means(samples.sub(centres.index_select(0, clusters.of_sample)).norm(2, 1, true));
  const at::Tensor gaps = detail::distances_between(centres, centres);
  return radii.add(radii.t()).div_(gaps).where(gaps.ne(0), 0).amax(1).mean().item<double>();
}

double CalinskiHarabaszScore::score(const at::Tensor& samples, const at::Tensor& labels) const {
  const Clusters clusters(labels);
  if (!clusters.can_be_scored()) return NAN;
  const at::Tensor own_centres = clusters.means(samples).index_select(0, clusters.of_sample);
  const auto within = samples.sub(own_centres).square_().sum().item<double>();
  const auto between = own_centres.sub(samples.mean(0)).square_().sum().item<double>();
  const auto k = static_cast<double>(clusters.count());
  return within == 0 ? 1 : between / (k - 1) / (within / (static_cast<double>(samples.size(0)) - k));
}

}  // namespace kindling

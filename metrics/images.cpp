#include <kindling/metrics/images.hpp>

#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/metrics/detail/paired.hpp>
#include <kindling/metrics/detail/pieces.hpp>

namespace kindling {

PeakSignalToNoiseRatio::PeakSignalToNoiseRatio(double range) : MeanMetric("PeakSignalToNoiseRatio"), range_(range) {
  detail::require_positive("range", range);
}

MeanMetric::Terms PeakSignalToNoiseRatio::terms(const MetricInputs& inputs) const {
  return detail::Paired(inputs).by_rows().error().div_(range_).square_().mean(1).log10_().mul_(-10);
}

StructuralSimilarity::StructuralSimilarity(double range, const StructuralSimilarityOptions& options)
    : MeanMetric("StructuralSimilarity"), range_(range), options_(options) {
  detail::require_positive("range", range);
  detail::require_at_least("window", options.window, 1);
  for (const double each : {options.sigma, options.k1, options.k2})
    detail::require_positive("each of sigma, k1 and k2", each);
}

MeanMetric::Terms StructuralSimilarity::terms(const MetricInputs& inputs) const {
  const auto [made, real] = detail::Paired(inputs);
  const int64_t side = options_.window;
  if (made.dim() != 4 || std::min(made.size(2), made.size(3)) < side)
    throw InputError("expected images [N, C, H, W] of at least ", side, " pixels a side, but got shape ", made.sizes());
  const at::Tensor offsets = at::arange(side, made.options()).sub_(static_cast<double>(side - 1) / 2);
  const at::Tensor weights = offsets.div_(options_.sigma).square_().mul_(-0.5).softmax(0);
  // A sum of shifted views, as a convolution in float64 would copy the images once for each weight.
  const auto blurred = [&](const at::Tensor& images, int64_t dimension) {
    const int64_t length = images.size(dimension) - side + 1;
    at::Tensor sum = images.narrow(dimension, 0, length).mul(weights[0]);
    for (int64_t i = 1; i < side; ++i) sum.addcmul_(images.narrow(dimension, i, length), weights[i]);
    return sum;
  };
  const double c1 = std::pow(options_.k1 * range_, 2);
  const double c2 = std::pow(options_.k2 * range_, 2);
  const std::array planes{made.flatten(0, 1), real.flatten(0, 1)};
  const auto similarities = [&](int64_t first, int64_t end) {
    const at::Tensor x = planes[0].slice(0, first, end);
    const at::Tensor y = planes[1].slice(0, first, end);
    const at::Tensor means = blurred(blurred(at::stack({x, y, x.square().addcmul_(y, y), x.mul(y)}), -1), -2);
    const at::Tensor product = means[0].mul(means[1]);
    const at::Tensor squares = means[0].square().addcmul_(means[1], means[1]);
    const at::Tensor luminance = product.mul(2).add_(c1).div_(squares.add(c1));
    const at::Tensor structure = means[3].sub(product).mul_(2).add_(c2).div_(means[2].sub(squares).add_(c2));
    return luminance.mul_(structure).flatten(1).mean(1);
  };
  return detail::joined_over_pieces(planes[0], 1 << 14, similarities).view({made.size(0), -1}).mean(1);
}

}  // namespace kindling

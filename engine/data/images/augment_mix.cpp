// Mixup (Zhang and others, 2018) and CutMix (Yun and others, 2019).
#include <algorithm>
#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/images/detail/image_transform.hpp>

namespace kindling::augment {
namespace {

constexpr int64_t beta_steps = 4096;
constexpr double max_alpha = 100;

// The quantiles of the beta distribution with both parameters `alpha`, at even steps. A device can look a draw up in
// them, but cannot draw until one is accepted.
std::vector<double> beta_quantiles(double alpha) {
  // The lower half is integrated over a power of x, in which the density has no pole.
  constexpr int slices = 16384;
  const double power = std::min(alpha, 1.0);
  const auto share_at = [&](double slice) { return std::pow(slice / slices, 1 / power) / 2; };
  std::vector<double> sums{0};
  for (int slice = 0; slice < slices; ++slice) {
    const double x = share_at(slice + 0.5);
    sums.push_back(sums.back() + std::pow(x, alpha - power) * std::pow(1 - x, alpha - 1));
  }
  std::vector<double> quantiles(beta_steps + 1);
  for (int64_t step = 0; 2 * step <= beta_steps; ++step) {
    const double wanted = sums.back() * static_cast<double>(2 * step) / beta_steps;
    const auto above = std::lower_bound(sums.begin() + 1, sums.end() - 1, wanted);
    quantiles[step] = share_at(static_cast<double>(above - sums.begin()) - (*above - wanted) / (*above - above[-1]));
    quantiles[beta_steps - step] = 1 - quantiles[step];
  }
  return quantiles;
}

// Takes the quantiles for mixup and then those for CutMix.
at::Tensor draw_own_shares(const at::Tensor& quantiles, const at::Tensor& cuts, const Randomness& random) {
  const at::Tensor place =
      random.uniform().to(at::kDouble).mul_(beta_steps).add_(cuts.to(at::kDouble), beta_steps + 1).flatten();
  const at::Tensor below = place.to(at::kLong);
  return quantiles.index_select(0, below).lerp_(quantiles.index_select(0, below.add(1)), place.frac()).unsqueeze(1);
}

// A box with the other sample's share of the area, less what lies outside the image.
detail::Boxes draw_cuts(const at::Tensor& others_share, const at::Tensor& images, const Randomness& random) {
  const auto span = [&](int64_t size) {
    const at::Tensor length = others_share.sqrt().mul_(size).floor_();
    const at::Tensor start = random.uniform().to(at::kDouble).mul_(size).floor_().sub_(length.div(2).floor_());
    return std::pair(start.clamp_min(0), start.add(length).clamp_max_(size).sub_(start.clamp_min(0)));
  };
  const auto [top, height] = span(images.size(2));
  const auto [left, width] = span(images.size(3));
  return {top, left, height, width};
}

at::Tensor blendable_target(const at::Tensor& target, int64_t classes) {
  if (classes == 0 && target.is_floating_point() && target.dim() <= 2) return target;
  if (classes == 0 || target.is_floating_point() || target.numel() != target.size(0)) {
    throw InputError(
        "mixing takes one label for each sample and the number of classes, or else a row of floats, but the target is ",
        target.scalar_type(), " of shape ", target.sizes());
  }
  return target.view({-1, 1}).eq(at::arange(classes, target.options())).to(at::kFloat);
}

}  // namespace

Transform mix(const MixOptions& options) {
  if (!(std::min(options.mixup, options.cutmix) >= 0 && options.mixup + options.cutmix > 0 &&
        std::max(options.mixup, options.cutmix) <= max_alpha))
    throw InputError("mixup and cutmix must be from 0 to ", max_alpha, ", and not both 0");
  detail::require_probability("mixing", options.probability);
  std::vector<double> both = beta_quantiles(options.mixup > 0 ? options.mixup : 1);
  std::ranges::copy(beta_quantiles(options.cutmix > 0 ? options.cutmix : 1), std::back_inserter(both));
  const auto quantiles = std::make_shared<detail::PlacedConstants>(at::tensor(both, at::kDouble));
  const double chance_to_cut = options.cutmix == 0 ? 0 : (options.mixup == 0 ? 1 : 0.5);

  return detail::on_images("mixing", [=](const at::Tensor& images, Batch& batch, const Randomness& random) {
    const at::Tensor mixes = random.uniform().lt(options.probability);
    const at::Tensor cuts = random.uniform().lt(chance_to_cut);
    const at::Tensor drawn =
        draw_own_shares(quantiles->on(images.device(), at::kDouble), cuts, random).neg_().add_(1).mul_(mixes);
    const detail::Boxes boxes = draw_cuts(drawn.mul(cuts), images, random);
    const at::Tensor blended = drawn.masked_fill(cuts, 0);
    const at::Tensor others_share =
        blended.addcmul(boxes.height, boxes.width, 1.0 / static_cast<double>(images.size(2) * images.size(3)));

    const at::Tensor target = blendable_target(batch["target"], options.classes);
    batch.set(
        {"target", target.lerp(target.flip(0),
                               (target.dim() == 1 ? others_share.flatten() : others_share).to(target.scalar_type()))});
    const at::Tensor pixels = detail::as_real(images);
    const at::Tensor own_shares = blended.neg().add_(1).to(pixels.scalar_type()).view({-1, 1, 1, 1});
    return pixels.flip(0).lerp_(pixels, own_shares.sub(boxes.mask_for(pixels)));
  });
}

}  // namespace kindling::augment

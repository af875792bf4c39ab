// The transforms that change the values of an image's pixels.
#include <algorithm>
#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/images/detail/image_transform.hpp>

namespace kindling::augment {
namespace {

// Takes [samples, channels, pixels], and for each sample the factors of its brightness, contrast and saturation, of
// which at most one is not 1. All three are then the same kind of map.
at::Tensor with_scaled_colors(const at::Tensor& pixels, const at::Tensor& factors, const at::Tensor& luma) {
  const auto factor = [&](int64_t which) { return factors.select(1, which).view({-1, 1, 1}); };
  const at::Tensor mean_grey = pixels.mean(2).mul_(luma).sum(1).view({-1, 1, 1});
  const at::Tensor mixtures =
      luma.lerp(at::eye(pixels.size(1), pixels.options()), factor(2)).mul_(factor(0).mul(factor(1)));
  return mixtures.bmm(pixels).add_(mean_grey.sub(mean_grey.mul(factor(1)))).clamp_(0, 1);
}

// Takes [samples, 3, pixels], and each sample's share of the circle.
at::Tensor with_turned_hue(const at::Tensor& pixels, const at::Tensor& turns) {
  const at::Tensor red = pixels.narrow(1, 0, 1);
  const at::Tensor green = pixels.narrow(1, 1, 1);
  const at::Tensor blue = pixels.narrow(1, 2, 1);
  const at::Tensor highest = red.maximum(green).maximum(blue);
  const at::Tensor lowest = red.minimum(green).minimum(blue);
  const at::Tensor chroma = highest.sub(lowest);
  // On the way from red to cyan, first one of green and blue rises by the chroma, then red falls, and then the other
  // rises.
  const at::Tensor way = green.add(blue).sub_(lowest, 2).add_(highest).sub_(red).div_(chroma.clamp_min(1e-12).mul_(6));
  // Each channel is at its lowest within a sixth of the circle from its opposite colour, and at its highest from a
  // third on.
  const at::Tensor opposites = at::arange(3, pixels.options()).div_(3).view({3, 1});
  const at::Tensor from_own = way.copysign_(green.sub(blue)).add(turns.view({-1, 1, 1}).add(2).sub(opposites)).frac_();
  return highest.addcmul(chroma, from_own.sub_(0.5).abs_().clamp_(1. / 6, 1. / 3).sub_(1. / 3), 6);
}

at::Tensor jittered(at::Tensor pixels, const at::Tensor& bounds, const at::Tensor& luma, bool turns_hue,
                    const Randomness& random) {
  const int64_t changes = turns_hue ? 4 : 3;
  // The changes are made in the order of their keys, which the small term keeps apart.
  const at::Tensor drawn = random.uniform(4).narrow(1, 0, changes).to(at::kDouble);
  const at::Tensor keys = drawn.add(at::arange(changes, drawn.options()), 0x1p-30);
  const at::Tensor places = keys.unsqueeze(1).lt(keys.unsqueeze(2)).sum(2);
  const at::Tensor factors = bounds[0].lerp(bounds[1], random.uniform(4).to(pixels.scalar_type()));
  // A replay cannot branch, so the hue is turned once, with room for all three other changes before it and after it.
  const auto scale_colors = [&](int64_t place, const at::Tensor& is_due) {
    const at::Tensor applies = places.narrow(1, 0, 3).eq(place).logical_and_(is_due);
    pixels = with_scaled_colors(pixels, factors.narrow(1, 0, 3).where(applies, 1), luma);
  };
  const at::Tensor of_hue = turns_hue ? places.narrow(1, 3, 1) : places.new_full({1}, 3);
  for (const int64_t place : {0, 1, 2}) scale_colors(place, of_hue.gt(place));
  if (!turns_hue) return pixels;
  pixels = with_turned_hue(pixels, factors.select(1, 3));
  for (const int64_t place : {1, 2, 3}) scale_colors(place, of_hue.lt(place));
  return pixels;
}

}  // namespace

Transform color_jitter(const ColorJitter& most) {
  const auto [brightness, contrast, saturation, hue] = most;
  if (!std::isfinite(brightness + contrast + saturation + hue) ||
      std::min({brightness, contrast, saturation, hue}) < 0 || hue > 0.5)
    throw InputError("colour jitter takes amounts of at least 0, and for the hue at most 0.5");
  const auto lowest = [](double amount) { return std::max(0.0, 1 - amount); };
  const auto bounds =
      std::make_shared<detail::PlacedConstants>(at::tensor({lowest(brightness), lowest(contrast), lowest(saturation),
                                                            -hue, 1 + brightness, 1 + contrast, 1 + saturation, hue},
                                                           at::kDouble)
                                                    .view({2, 4}));
  const auto luma = std::make_shared<detail::PlacedConstants>(at::tensor({0.2989, 0.587, 0.114}, at::kDouble));
  return detail::on_images("colour jitter", [=](const at::Tensor& images, Batch& /*batch*/, const Randomness& random) {
    const bool has_colors = images.size(1) == 3;
    if (!images.is_floating_point() || !(has_colors || images.size(1) == 1)) {
      throw InputError("colour jitter needs grey or RGB pixels from 0 to 1, but the batch is ", images.scalar_type(),
                       " of shape ", images.sizes());
    }
    return jittered(images.flatten(2), bounds->on(images.device(), images.scalar_type()),
                    has_colors ? luma->on(images.device(), images.scalar_type()) : images.new_ones({1}),
                    has_colors && most.hue > 0, random)
        .view(images.sizes());
  });
}

Transform normalize(const std::vector<double>& mean, const std::vector<double>& deviation) {
  if (mean.empty() || mean.size() != deviation.size()) {
    throw InputError("normalizing takes a deviation for each mean, but has ", deviation.size(), " for ", mean.size());
  }
  if (!std::ranges::all_of(mean, [](double value) { return std::isfinite(value); }) ||
      !std::ranges::all_of(deviation, [](double value) { return value > 0 && std::isfinite(value); })) {
    throw InputError("normalizing needs finite means, and finite deviations above 0");
  }
  const at::Tensor figures =
      at::stack({at::tensor(mean, at::kDouble), at::tensor(deviation, at::kDouble)}).view({2, -1, 1, 1});
  return detail::on_images(
      "normalizing", [figures, placed = std::make_shared<detail::PlacedConstants>(figures)](
                         const at::Tensor& images, Batch& /*batch*/, const Randomness& /*random*/) {
        if (figures.size(1) != 1 && figures.size(1) != images.size(1)) {
          throw InputError("there are ", figures.size(1), " means to normalize with, but the images have ",
                           images.size(1), images.size(1) == 1 ? " channel" : " channels");
        }
        const at::Tensor pixels = detail::as_real(images);
        const at::Tensor sent = placed->on(pixels.device(), pixels.scalar_type());
        return pixels.sub(sent[0]).div_(sent[1]);
      });
}

Transform random_erasing(double probability, const BoxRanges& box) {
  detail::require_probability("erasing", probability);
  detail::require_valid("erasing", box);
  return detail::on_images("random erasing", [=](const at::Tensor& images, Batch& /*batch*/, const Randomness& random) {
    const at::Tensor erases = random.uniform().lt(probability);
    const at::Tensor one = erases.new_ones({1}, at::kDouble);
    const auto [heights, widths] = detail::draw_sides(box, one.mul(images.size(2) * images.size(3)), one, random);
    const at::Tensor fits = heights.lt(images.size(2)).logical_and_(widths.lt(images.size(3))).logical_and_(erases);
    const at::Tensor none = one.mul(0);
    detail::Boxes boxes{.height = detail::first_fitting(heights, fits, none),
                        .width = detail::first_fitting(widths, fits, none)};
    boxes.top = boxes.height.neg().add_(images.size(2) + 1).mul_(random.uniform()).floor_();
    boxes.left = boxes.width.neg().add_(images.size(3) + 1).mul_(random.uniform()).floor_();
    return images.mul(boxes.mask_for(images).neg_().add_(1));
  });
}

}  // namespace kindling::augment

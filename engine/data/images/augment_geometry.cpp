// The transforms that move pixels, and their labels with them.
#include <numeric>

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/where.h>

#include <kindling/engine/base/detail/ignored_label.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/images/detail/image_transform.hpp>
#include <kindling/engine/data/images/images.hpp>

namespace kindling::augment {
namespace {

// `move` takes and returns [samples, channels, height, width].
void move_target(Batch& batch, const at::Tensor& images, const std::function<at::Tensor(const at::Tensor&)>& move) {
  const Field* field = batch.find("target");
  const at::Tensor target = field != nullptr ? field->tensor : at::Tensor();
  if (!target.defined() || (target.dim() != 3 && target.dim() != 4) ||
      target.sizes().slice(target.dim() - 2) != images.sizes().slice(2))
    return;
  batch.set({"target", target.dim() == 4 ? move(target) : move(target.unsqueeze(1)).squeeze(1)});
}

// Those rows and columns of each image. Both have a row for each sample.
at::Tensor picked_pixels(at::Tensor images, const at::Tensor& rows, const at::Tensor& columns) {
  for (const auto& [axis, kept] : {std::pair{2, rows}, std::pair{3, columns}}) {
    std::vector<int64_t> shape = images.sizes().vec();
    shape[axis] = kept.size(1);
    images = images.gather(axis, kept.unsqueeze(1).unsqueeze(5 - axis).expand(shape));
  }
  return images;
}

detail::Boxes draw_crops(const BoxRanges& box, const at::Tensor& images, const Field* extent,
                         const Randomness& random) {
  const auto figure = [&](int64_t column, int64_t usual) {
    return extent != nullptr ? extent->tensor.narrow(1, column, 1).to(at::kDouble)
                             : images.new_full({images.size(0), 1}, usual, at::kDouble);
  };
  const at::Tensor height = figure(0, images.size(2));
  const at::Tensor width = figure(1, images.size(3));
  const at::Tensor stretch = figure(2, 1);
  const auto [widths, heights] = detail::draw_sides(box, height.mul(width), stretch, random);
  const at::Tensor fits =
      widths.gt(0).logical_and_(widths.le(width)).logical_and_(heights.gt(0)).logical_and_(heights.le(height));
  // If none fits, it is the largest box of an allowed ratio, in the centre.
  detail::Boxes boxes{.height = detail::first_fitting(
                          heights, fits, width.mul(stretch).div_(box.ratio[0]).round_().clamp_min_(1).minimum(height)),
                      .width = detail::first_fitting(
                          widths, fits, height.div(stretch).mul_(box.ratio[1]).round_().clamp_min_(1).minimum(width))};
  const auto start = [&, is_random = fits.any(1, /*keepdim=*/true)](const at::Tensor& spare) {
    return at::where(is_random, spare.add(1).mul_(random.uniform()), spare.div(2)).floor_();
  };
  boxes.top = start(height.sub(boxes.height));
  boxes.left = start(width.sub(boxes.width));
  return boxes;
}

// [samples, count]: where the centre of each new pixel lies within the box.
at::Tensor centres_in(const at::Tensor& length, int64_t count) {
  return at::arange(count, length.options()).add_(0.5).mul(length).div_(count);
}

// The share that each of the old `pixels` has in each new one, as [..., new, old]. Both are places along an axis,
// counted from the start of the box. All have the same number of dimensions.
at::Tensor triangle_filter(const at::Tensor& pixels, const at::Tensor& centres, const at::Tensor& length,
                           const at::Tensor& reach, at::ScalarType dtype) {
  const at::Tensor inside =
      pixels.add(0.5).masked_fill_(pixels.lt(0).logical_or_(pixels.ge(length)), HUGE_VAL).to(at::kFloat);
  at::Tensor weights = inside.unsqueeze(-2)
                           .sub(centres.to(at::kFloat).unsqueeze(-1))
                           .abs_()
                           .sub_(reach.to(at::kFloat).unsqueeze(-1))
                           .clamp_max_(0);
  return weights.div_(weights.sum(-1, /*keepdim=*/true)).to(dtype);
}

// Each image has a box of its own, so the filters are matrices.
at::Tensor resized_columns(const at::Tensor& images, const at::Tensor& left, const at::Tensor& width, int64_t count) {
  const at::Tensor filter =
      triangle_filter(at::arange(images.size(3), left.options()).sub(left), centres_in(width, count), width,
                      width.div(count).clamp_min_(1), images.scalar_type());
  return images.flatten(1, 2).bmm(filter.transpose(1, 2)).unflatten(1, {images.size(1), images.size(2)});
}

// Such a matrix is mostly zeros. Rows are cheap to gather, so each block of new rows gets just those that it may reach.
at::Tensor resized_rows(const at::Tensor& images, const at::Tensor& top, const at::Tensor& height, int64_t count) {
  const int64_t samples = images.size(0);
  const int64_t rows = images.size(2);
  const int64_t block = std::gcd(count, 16) >= 4 ? std::gcd(count, 16) : count;
  const int64_t span = std::min(rows, (block + 1) * rows / count + 4);
  const at::Tensor reach = height.div(count).clamp_min_(1).unsqueeze(2);
  const at::Tensor centres = centres_in(height, count).view({samples, -1, block});
  const at::Tensor first = centres.narrow(2, 0, 1).sub(reach).add_(top.unsqueeze(2)).floor_().clamp_(0, rows - span);
  const at::Tensor reached = first.add(at::arange(span, top.options()));
  const at::Tensor filter =
      triangle_filter(reached.sub(top.unsqueeze(2)), centres, height.unsqueeze(2), reach, images.scalar_type());

  const at::Tensor planes = at::arange(samples * images.size(1), top.options()).view({samples, -1, 1, 1});
  const at::Tensor sources =
      images.flatten(0, 2).index_select(0, reached.unsqueeze(1).add(planes, rows).flatten().to(at::kLong));
  return filter.unsqueeze(1).matmul(sources.view({samples, images.size(1), -1, span, images.size(3)})).flatten(2, 3);
}

}  // namespace

Transform random_crop(int64_t padding) {
  if (padding < 0) throw InputError("the padding of a random crop must be at least 0, not ", padding);
  return detail::on_images("a random crop", [padding](const at::Tensor& images, Batch& batch,
                                                      const Randomness& random) {
    const at::Tensor corners = random.uniform(2).mul_(2 * padding + 1).to(at::kLong);
    const auto kept = [&](int64_t axis) {
      return corners.narrow(1, axis - 2, 1).add(at::arange(images.size(axis), corners.options()));
    };
    const auto cropped = [&](const at::Tensor& values, int64_t fill) {
      return picked_pixels(at::constant_pad_nd(values, {padding, padding, padding, padding}, fill), kept(2), kept(3));
    };
    move_target(batch, images, [&](const at::Tensor& target) {
      return cropped(target, target.scalar_type() == at::kLong ? detail::ignored_label : 0);
    });
    return cropped(images, 0);
  });
}

Transform random_resized_crop(int64_t height, int64_t width, const BoxRanges& box) {
  if (height < 1 || width < 1)
    throw InputError("a random resized crop needs a size above 0, not ", height, " x ", width);
  detail::require_valid("a random resized crop", box);
  return detail::on_images(
      "a random resized crop", [=](const at::Tensor& images, Batch& batch, const Randomness& random) {
        const detail::Boxes boxes = draw_crops(box, images, batch.find(detail::picture_extent), random);
        move_target(batch, images, [&](const at::Tensor& target) {
          return picked_pixels(target, centres_in(boxes.height, height).add_(boxes.top).to(at::kLong),
                               centres_in(boxes.width, width).add_(boxes.left).to(at::kLong));
        });
        return resized_columns(resized_rows(detail::as_real(images), boxes.top, boxes.height, height), boxes.left,
                               boxes.width, width);
      });
}

Transform random_flip(double probability) {
  detail::require_probability("a flip", probability);
  return detail::on_images(
      "a random flip", [probability](const at::Tensor& images, Batch& batch, const Randomness& random) {
        const at::Tensor flips = random.uniform().lt(probability).view({-1, 1, 1, 1});
        const auto flipped = [&](const at::Tensor& values) { return at::where(flips, values.flip(3), values); };
        move_target(batch, images, flipped);
        // LibTorch's `where` has no vector code.
        return images.is_floating_point() ? images.flip(3).lerp_(images, flips.logical_not().to(images.scalar_type()))
                                          : flipped(images);
      });
}

}  // namespace kindling::augment

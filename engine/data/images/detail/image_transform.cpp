#include <kindling/engine/data/images/detail/image_transform.hpp>

#include <cmath>

#include <ATen/ops/arange.h>
#include <c10/core/InferenceMode.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/device/sync_guard.hpp>

namespace kindling::detail {

Transform on_images(const char* name, ImageChange change) {
  return augment::replayable([name, change = std::move(change)](Batch& batch, const Randomness& random) {
    // A batch is gathered when it is first used, which may be within a forward pass in mixed precision.
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    const at::Tensor input = batch["input"];
    if (input.dim() != 3 && input.dim() != 4) {
      throw InputError(name, " needs images, [channels, height, width] or [height, width], but the batch has shape ",
                       input.sizes());
    }
    batch.set({"input",
               input.dim() == 4 ? change(input, batch, random) : change(input.unsqueeze(1), batch, random).squeeze(1)});
  });
}

at::Tensor as_real(const at::Tensor& images) { return images.is_floating_point() ? images : images.to(at::kFloat); }

void require_probability(const char* of, double probability) {
  if (!(probability >= 0 && probability <= 1))
    throw InputError("the probability of ", of, " must be between 0 and 1, not ", probability);
}

void require_valid(const char* of, const augment::BoxRanges& box) {
  if (!(box.scale[0] > 0 && box.scale[0] <= box.scale[1] && box.scale[1] <= 1))
    throw InputError("the scale of ", of, " needs a lower and an upper share, above 0 and at most 1, but is ",
                     at::ArrayRef(box.scale));
  if (!(box.ratio[0] > 0 && box.ratio[0] <= box.ratio[1] && std::isfinite(box.ratio[1])))
    throw InputError("the ratio of ", of, " needs a lower and an upper bound above 0, but is ",
                     at::ArrayRef(box.ratio));
}

at::Tensor Boxes::mask_for(const at::Tensor& images) const {
  const auto is_within = [&](int64_t axis, const at::Tensor& start, const at::Tensor& length) {
    const at::Tensor places = at::arange(images.size(axis), start.options());
    return places.ge(start)
        .logical_and_(places.lt(start.add(length)))
        .to(images.scalar_type())
        .unsqueeze(1)
        .unsqueeze(5 - axis);
  };
  return is_within(2, top, height).mul(is_within(3, left, width));
}

std::pair<at::Tensor, at::Tensor> draw_sides(const augment::BoxRanges& box, const at::Tensor& areas,
                                             const at::Tensor& stretch, const Randomness& random) {
  constexpr int64_t tries = 10;
  const auto between = [&](double low, double high) {
    return random.uniform(tries).to(at::kDouble).mul_(high - low).add_(low);
  };
  const at::Tensor area = between(box.scale[0], box.scale[1]).mul_(areas);
  const at::Tensor ratio = between(std::log(box.ratio[0]), std::log(box.ratio[1])).exp_().div_(stretch);
  return {area.mul(ratio).sqrt_().round_(), area.div(ratio).sqrt_().round_()};
}

at::Tensor first_fitting(const at::Tensor& values, const at::Tensor& fits, const at::Tensor& otherwise) {
  return values.gather(1, fits.to(at::kInt).argmax(1, /*keepdim=*/true))
      .where(fits.any(1, /*keepdim=*/true), otherwise);
}

at::Tensor PlacedConstants::on(at::Device device, at::ScalarType dtype) {
  const std::scoped_lock lock(mutex_);
  for (const at::Tensor& copy : copies_) {
    if (copy.device() == device && copy.scalar_type() == dtype) return copy;
  }
  const c10::InferenceMode ordinary_tensors(false);
  const AllowSync uploads_once;  // It waits, because any stream may use the copy.
  return copies_.emplace_back(values_.to(device, dtype));
}

}  // namespace kindling::detail

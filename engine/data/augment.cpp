#include <kindling/engine/data/augment.hpp>

#include <algorithm>
#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/device/device.hpp>

namespace kindling::augment {
namespace {

// `change` takes and returns [samples, channels, height, width].
template <class Change>
Transform on_images(const char* name, Change change) {
  return [name, change = std::move(change)](Batch& batch, const Randomness& random) {
    const at::Tensor input = batch["input"];
    if (input.dim() != 3 && input.dim() != 4) {
      throw InputError(name, " needs images, [channels, height, width] or [height, width], but the batch has shape ",
                       input.sizes());
    }
    batch.set({"input", input.dim() == 4 ? change(input, random) : change(input.unsqueeze(1), random).squeeze(1)});
  };
}

}  // namespace

Transform random_crop(int64_t padding) {
  if (padding < 0) throw InputError("the padding of a random crop must be at least 0, not ", padding);
  return on_images("a random crop", [padding](const at::Tensor& images, const Randomness& random) {
    const at::Tensor corners = random.uniform(2).mul_(2 * padding + 1).to(at::kLong);
    at::Tensor result = at::constant_pad_nd(images, {padding, padding, padding, padding});
    for (const int64_t axis : {2, 3}) {
      const int64_t length = images.size(axis);
      const at::Tensor kept = corners.narrow(1, axis - 2, 1).add(at::arange(length, corners.options()));
      std::vector<int64_t> shape = result.sizes().vec();
      shape[axis] = length;
      result = result.gather(axis, kept.unsqueeze(1).unsqueeze(5 - axis).expand(shape));
    }
    return result;
  });
}

Transform random_flip(double probability) {
  if (!(probability >= 0 && probability <= 1)) {
    throw InputError("the probability of a flip must be between 0 and 1, not ", probability);
  }
  return on_images("a random flip", [probability](const at::Tensor& images, const Randomness& random) {
    return at::where(random.uniform().lt(probability).view({-1, 1, 1, 1}), images.flip(3), images);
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
  return on_images("normalizing", [figures](const at::Tensor& images, const Randomness& /*random*/) {
    if (figures.size(1) != 1 && figures.size(1) != images.size(1)) {
      throw InputError("there are ", figures.size(1), " means to normalize with, but the images have ", images.size(1),
                       images.size(1) == 1 ? " channel" : " channels");
    }
    const at::ScalarType dtype = images.is_floating_point() ? images.scalar_type() : at::kFloat;
    const at::Tensor sent = upload(figures.to(dtype), images.device());
    return images.to(dtype).sub(sent[0]).div_(sent[1]);
  });
}

Transform compose(std::vector<Transform> transforms) {
  std::erase_if(transforms, [](const Transform& transform) { return !transform; });
  if (transforms.empty()) return {};
  return [steps = std::move(transforms)](Batch& batch, const Randomness& random) {
    for (const Transform& step : steps) step(batch, random);
  };
}

}  // namespace kindling::augment

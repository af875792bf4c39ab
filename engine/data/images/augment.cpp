#include <kindling/engine/data/images/augment.hpp>

#include <algorithm>
#include <cmath>
#include <mutex>

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>
#include <c10/core/InferenceMode.h>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/device/sync_guard.hpp>

namespace kindling::augment {
namespace {

// `change` takes and returns [samples, channels, height, width].
template <class Change>
Transform on_images(const char* name, Change change) {
  return replayable([name, change = std::move(change)](Batch& batch, const Randomness& random) {
    const at::Tensor input = batch["input"];
    if (input.dim() != 3 && input.dim() != 4) {
      throw InputError(name, " needs images, [channels, height, width] or [height, width], but the batch has shape ",
                       input.sizes());
    }
    batch.set({"input", input.dim() == 4 ? change(input, random) : change(input.unsqueeze(1), random).squeeze(1)});
  });
}

// Constants that are sent to the images' device once, since a replay can upload nothing.
class PlacedConstants {
 public:
  explicit PlacedConstants(at::Tensor values) : values_(std::move(values)) {}

  at::Tensor on(at::Device device, at::ScalarType dtype) {
    const std::scoped_lock lock(mutex_);
    for (const at::Tensor& copy : copies_) {
      if (copy.device() == device && copy.scalar_type() == dtype) return copy;
    }
    const c10::InferenceMode ordinary_tensors(false);
    const AllowSync uploads_once;  // It waits, because any stream may use the copy.
    return copies_.emplace_back(values_.to(device, dtype));
  }

 private:
  at::Tensor values_;
  std::mutex mutex_;
  std::vector<at::Tensor> copies_;
};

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
  return on_images("normalizing", [figures, placed = std::make_shared<PlacedConstants>(figures)](
                                      const at::Tensor& images, const Randomness& /*random*/) {
    if (figures.size(1) != 1 && figures.size(1) != images.size(1)) {
      throw InputError("there are ", figures.size(1), " means to normalize with, but the images have ", images.size(1),
                       images.size(1) == 1 ? " channel" : " channels");
    }
    const at::ScalarType dtype = images.is_floating_point() ? images.scalar_type() : at::kFloat;
    const at::Tensor sent = placed->on(images.device(), dtype);
    return images.to(dtype).sub(sent[0]).div_(sent[1]);
  });
}

}  // namespace kindling::augment

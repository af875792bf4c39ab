#pragma once

#include <mutex>

#include <kindling/engine/data/images/augment.hpp>

// What the transforms of images share.
namespace kindling::detail {

/// Takes `[samples, channels, height, width]`, and returns such images. It may change the batch's other fields.
using ImageChange = std::function<at::Tensor(const at::Tensor& images, Batch& batch, const Randomness& random)>;

/// A replayable transform of "input". Errors call it `name`.
Transform on_images(const char* name, ImageChange change);

/// Float32, unless they are of a floating-point type already.
at::Tensor as_real(const at::Tensor& images);

void require_probability(const char* of, double probability);
void require_valid(const char* of, const augment::BoxRanges& box);

/// Each sample's box, as `[samples, 1]` whole numbers in float64.
struct Boxes {
  at::Tensor top{};
  at::Tensor left{};
  at::Tensor height;
  at::Tensor width;

  /// `[samples, 1, height, width]` for those images, in their type: 1 inside the box, and 0 outside. LibTorch is much
  /// slower with booleans.
  [[nodiscard]] at::Tensor mask_for(const at::Tensor& images) const;
};

/// Ten tries for each sample at the sides of a box, of which the first is the longer for a ratio above 1. It takes 20
/// numbers from `random`. `areas` and `stretch`, by which the ratio is divided, have a row for each sample.
std::pair<at::Tensor, at::Tensor> draw_sides(const augment::BoxRanges& box, const at::Tensor& areas,
                                             const at::Tensor& stretch, const Randomness& random);

/// Each row's first value that `fits`, or else that of `otherwise`.
at::Tensor first_fitting(const at::Tensor& values, const at::Tensor& fits, const at::Tensor& otherwise);

/// Constants that are sent to the images' device once, since a replay can upload nothing.
class PlacedConstants {
 public:
  explicit PlacedConstants(at::Tensor values) : values_(std::move(values)) {}

  at::Tensor on(at::Device device, at::ScalarType dtype);

 private:
  at::Tensor values_;
  std::mutex mutex_;
  std::vector<at::Tensor> copies_;
};

}  // namespace kindling::detail

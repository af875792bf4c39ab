#pragma once

#include <array>
#include <vector>

#include <kindling/engine/data/pass.hpp>

/// Transforms of a batch's "input": images of `[channels, height, width]` or `[height, width]`. Each sample has random
/// numbers of its own. Crops and flips also move a "target" whose last two dimensions are the images'.
namespace kindling::augment {

/// Pads each image with zeros on every side, and cuts out its former size at a random place. Labels of int64 are padded
/// with -100.
[[nodiscard]] Transform random_crop(int64_t padding);

/// The ranges from which a box is drawn: its share of the image's area, and its width over its height.
struct BoxRanges {
  std::array<double, 2> scale;
  std::array<double, 2> ratio;
};

/// Cuts a random box from each image, and resizes it with an antialiased bilinear filter, as torchvision's
/// `RandomResizedCrop` does. A target takes the nearest pixel. It respects the "extent" of `with_whole_images`.
[[nodiscard]] Transform random_resized_crop(int64_t height, int64_t width,
                                            const BoxRanges& box = {{0.08, 1}, {3. / 4, 4. / 3}});

/// Mirrors each image left to right, with that probability.
[[nodiscard]] Transform random_flip(double probability = 0.5);

/// Each of the first three is scaled by a factor within that distance of 1. The hue is turned by up to that share of
/// the circle, at most 0.5.
struct ColorJitter {
  double brightness = 0;
  double contrast = 0;
  double saturation = 0;
  double hue = 0;
};

/// Makes those changes in a random order, as torchvision's `ColorJitter` does. Pixels must be from 0 to 1.
[[nodiscard]] Transform color_jitter(const ColorJitter& most);

/// Computes `(value - mean) / deviation`. Give a mean and a standard deviation for each channel, or one for all.
[[nodiscard]] Transform normalize(const std::vector<double>& mean, const std::vector<double>& deviation);

/// Sets a random box of an image to 0 with that probability, as torchvision's `RandomErasing` does. Put it after
/// `normalize`.
[[nodiscard]] Transform random_erasing(double probability = 0.5, const BoxRanges& box = {{0.02, 0.33}, {0.3, 3.3}});

struct MixOptions {
  /// The parameters of the beta distributions from which a sample's own share is drawn. With 0 that kind is left out,
  /// and with both each sample gets one of the two.
  double mixup = 0;
  double cutmix = 0;
  /// That a sample is mixed at all.
  double probability = 1;
  /// If it is above 0, "target" has labels, and becomes `[samples, classes]` probabilities. Otherwise it is blended as
  /// it is.
  int64_t classes = 0;
};

/// Mixup and CutMix, as timm's `Mixup` does them in its mode "elem". The first sample of a batch is mixed with the
/// last, the second with the last but one, and so on.
[[nodiscard]] Transform mix(const MixOptions& options);

}  // namespace kindling::augment

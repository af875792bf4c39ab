#pragma once

#include <vector>

#include <kindling/engine/data/pass.hpp>

/// Transforms of a batch's "input": images of `[channels, height, width]` or `[height, width]`.
namespace kindling::augment {

/// Pads each image with zeros on every side, and cuts out its former size at a random place.
[[nodiscard]] Transform random_crop(int64_t padding);

/// Mirrors each image left to right, with that probability.
[[nodiscard]] Transform random_flip(double probability = 0.5);

/// Computes `(value - mean) / deviation`. Give a mean and a standard deviation for each channel, or one for all.
[[nodiscard]] Transform normalize(const std::vector<double>& mean, const std::vector<double>& deviation);

/// Applies the transforms in order. Null transforms are skipped, and the result is null if none remains.
[[nodiscard]] Transform compose(std::vector<Transform> transforms);

/// Lets a transform of your own be part of a replayed step, as those above are. Its C++ code then does not run for each
/// batch, so it must do the same tensor work every time, and draw its random numbers from the `Randomness`.
[[nodiscard]] Transform replayable(Transform transform);

}  // namespace kindling::augment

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

}  // namespace kindling::augment

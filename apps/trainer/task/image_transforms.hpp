#pragma once

#include <functional>

#include <kindling/apps/trainer/section.hpp>
#include <kindling/apps/trainer/task.hpp>
#include <kindling/engine/data/pass.hpp>

namespace kindling::trainer::detail {

/// Each is null if there is nothing to do.
struct ImageTransforms {
  Transform train{};
  Transform evaluation{};
};

/// A sample's channels, height and width. If it is no image, the error says that `user` needs one.
std::vector<int64_t> image_shape(const Task& task, const char* user);

/// Reads "augment", "normalize", "mean" and "deviation", which any type of data may have. If they ask for anything, the
/// result throws for samples that are no images.
std::function<ImageTransforms(const Task&)> image_transform_keys(Section& data);

}  // namespace kindling::trainer::detail

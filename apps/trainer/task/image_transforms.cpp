#include <kindling/apps/trainer/task/image_transforms.hpp>

#include <algorithm>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/images/augment.hpp>

namespace kindling::trainer::detail {
namespace {

struct TransformKeys {
  int64_t crop = 0;
  bool flip = false;
  std::optional<std::string> preset{};
  std::optional<std::vector<double>> mean{};
  std::optional<std::vector<double>> deviation{};

  [[nodiscard]] Transform normalization(int64_t channels) const {
    if (preset) {
      if (mean || deviation) throw InputError("give either normalize, or mean and deviation");
      if (channels != 3) throw InputError("ImageNet's statistics are for 3 channels, but the images have ", channels);
      return augment::normalize({0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});
    }
    if (!mean && !deviation) return {};
    if (!mean || !deviation) throw InputError("give both mean and deviation, or neither");
    if (mean->size() != 1 && std::ssize(*mean) != channels) {
      throw InputError("mean has ", mean->size(), " values, but needs one, or one for each of the images' channels, ",
                       "which are ", channels);
    }
    return augment::normalize(*mean, *deviation);
  }

  ImageTransforms operator()(const Task& task) const {
    if (crop == 0 && !flip && !preset && !mean && !deviation) return {};
    const std::vector<int64_t> shape = image_shape(task, "augmenting or normalizing");
    if ((crop > 0 || flip) && !task.label_shape.empty())
      throw InputError("augment moves the images but not their labels, so it cannot be used with a label per pixel");
    if (crop >= std::min(shape[1], shape[2])) {
      throw InputError("augment.crop is the padding, and ", crop, " pixels could move an image of shape ",
                       at::IntArrayRef(shape), " out of view");
    }
    const Transform normalize = normalization(shape[0]);
    return {augment::compose({crop > 0 ? augment::random_crop(crop) : Transform(),
                              flip ? augment::random_flip() : Transform(), normalize}),
            normalize};
  }
};

}  // namespace

std::vector<int64_t> image_shape(const Task& task, const char* user) {
  std::vector<int64_t> shape = task.input_shape;
  if (shape.size() == 2) shape.insert(shape.begin(), 1);
  if (shape.size() != 3) {
    throw InputError(user, " needs images, [channels, height, width] or [height, width], but a sample has shape ",
                     at::IntArrayRef(shape));
  }
  if (shape[2] <= 4 && shape[0] > 4) {
    throw InputError("a sample of shape ", at::IntArrayRef(shape), " looks like [height, width, channels], but ", user,
                     " takes the channels first; save the images as numpy's transpose(0, 3, 1, 2) gives them");
  }
  return shape;
}

std::function<ImageTransforms(const Task&)> image_transform_keys(Section& data) {
  TransformKeys keys;
  data.section("augment", "Random changes to the training images.", [&](Section& section) {
    keys.crop = section.get("crop", keys.crop, "Pads by that many pixels, and cuts out the former size at random.",
                            {.at_least = 0});
    keys.flip = section.get("flip", keys.flip, "Mirrors half of the images left to right.");
  });
  keys.preset = data.optional<std::string>("normalize", "Normalizes images with that data set's mean and deviation.",
                                           {.choices = {"imagenet"}});
  keys.mean = data.optional<std::vector<double>>("mean", "Is subtracted from images: one per channel, or one for all.");
  keys.deviation = data.optional<std::vector<double>>("deviation", "Then divides them.", {.above = 0});
  return keys;
}

}  // namespace kindling::trainer::detail

#include <kindling/apps/trainer/task/image_transforms.hpp>

#include <algorithm>

#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/mapped.hpp>

namespace kindling::trainer::detail {
namespace {

bool has_target_per_pixel(const Splits& splits) {
  const at::IntArrayRef target = splits.target_shape;
  const at::IntArrayRef input = splits.task.input_shape;
  return (target.size() == 2 || target.size() == 3) && target.slice(target.size() - 2) == input.slice(input.size() - 2);
}

// The losses take quantities as a row per sample, which hides from a transform that they are images.
Transform with_target_as_images(const Transform& move, std::vector<int64_t> shape) {
  shape.insert(shape.begin(), -1);
  return augment::replayable([move, shape](Batch& batch, const Randomness& random) {
    const std::vector<int64_t> given = batch["target"].sizes().vec();
    batch.set({"target", batch["target"].view(shape)});
    move(batch, random);
    batch.set({"target", batch["target"].reshape(given)});
  });
}

// Jitter clips at 0 and 1.
void require_unit_pixels(const Column& input) {
  kindling::detail::for_each_piece(input, [&](const at::Tensor& rows, int64_t /*first*/) {
    const auto [lowest, highest] = rows.aminmax();
    for (const at::Tensor& extreme : {lowest, highest}) {
      if (const auto value = input.decode(extreme).item<double>(); value < 0 || value > 1)
        throw InputError("colour jitter needs pixels from 0 to 1, but one is ", value,
                         "; scale the images before you save them");
    }
  });
}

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

ImageKeys::ImageKeys(Section& data) {
  data.section("augment", "Random changes to the training images.",
               [this](Section& section) { read_augment(section); });
  preset_ = data.optional<std::string>("normalize", "Normalizes images with that data set's mean and deviation.",
                                       {.choices = {"imagenet"}});
  mean_ = data.optional<std::vector<double>>("mean", "Is subtracted from images: one per channel, or one for all.");
  deviation_ = data.optional<std::vector<double>>("deviation", "Then divides them.", {.above = 0});
}

void ImageKeys::read_augment(Section& section) {
  const auto range = [&](const char* key, std::array<double, 2> usual, const char* summary,
                         std::optional<double> most) {
    const std::vector<double> bounds =
        section.get(key, std::vector{usual[0], usual[1]}, summary, {.above = 0, .at_most = most, .length = 2});
    return std::array{bounds[0], bounds[1]};
  };
  crop_ =
      section.get("crop", crop_, "Pads by that many pixels, and cuts out the former size at random.", {.at_least = 0});
  resizes_crops_ = section.get("resized_crop", false, "Cuts a random box from the whole picture, and resizes it.");
  constexpr augment::BoxRanges usual_box{{0.08, 1}, {3. / 4, 4. / 3}};
  crop_box_ = {range("scale", usual_box.scale, "The least and the largest share of the area that this box has.", 1),
               range("ratio", usual_box.ratio, "The same for its width over its height.", std::nullopt)};
  if (!resizes_crops_ && (crop_box_.scale != usual_box.scale || crop_box_.ratio != usual_box.ratio))
    throw InputError(section.place(), R"(: "scale" and "ratio" need "resized_crop": true)");
  flip_ = section.get("flip", flip_, "Mirrors half of the images left to right.");
  const double usual =
      section.get("color_jitter", 0.0,
                  "Scales brightness, contrast and saturation by a factor within that distance of 1.", {.at_least = 0});
  for (const auto& [key, amount] : {std::pair{"brightness", &jitter_.brightness},
                                    {"contrast", &jitter_.contrast},
                                    {"saturation", &jitter_.saturation}})
    *amount =
        section.optional<double>(key, "Takes the place of color_jitter for this one.", {.at_least = 0}).value_or(usual);
  jitter_.hue =
      section.get("hue", 0.0, "Turns the hue by up to that share of the circle.", {.at_least = 0, .at_most = 0.5});
  erase_ = section.get("erase", erase_, "The probability that a random box of an image is set to the mean colour.",
                       {.at_least = 0, .at_most = 1});
  mix_.mixup = section.get("mixup", 0.0,
                           "Blends pairs of images and their labels. It is the beta distribution's alpha, such as 0.2.",
                           {.at_least = 0, .at_most = 100});
  mix_.cutmix = section.get("cutmix", 0.0, "The same for pasting a box from one into the other, such as 1.",
                            {.at_least = 0, .at_most = 100});
  mix_.probability = section.get("mix_probability", mix_.probability, "The probability that an image is mixed at all.",
                                 {.at_least = 0, .at_most = 1});
}

Transform ImageKeys::for_evaluation(const Task& task) const {
  if (!preset_ && !mean_ && !deviation_) return {};
  const int64_t channels = image_shape(task, "augmenting or normalizing")[0];
  if (preset_) {
    if (mean_ || deviation_) throw InputError("give either normalize, or mean and deviation");
    if (channels != 3) throw InputError("ImageNet's statistics are for 3 channels, but the images have ", channels);
    return augment::normalize({0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});
  }
  if (!mean_ || !deviation_) throw InputError("give both mean and deviation, or neither");
  if (mean_->size() != 1 && std::ssize(*mean_) != channels) {
    throw InputError("mean has ", mean_->size(), " values, but needs one, or one for each of the images' channels, ",
                     "which are ", channels);
  }
  return augment::normalize(*mean_, *deviation_);
}

Transform ImageKeys::for_training(const Splits& splits) const {
  const Task& task = splits.task;
  if (!moves() && !jitters() && erase_ == 0 && !mixes()) return for_evaluation(task);
  static_cast<void>(image_shape(task, "augmenting or normalizing"));
  if (jitters()) require_unit_pixels(splits.train["input"]);
  augment::MixOptions mix = mix_;
  if (mixes() && (task.kind == TaskKind::regression || splits.has_own_loss || !task.label_shape.empty() ||
                  has_target_per_pixel(splits)))
    throw InputError("mixup and cutmix need labels for the whole image, and the loss cross_entropy or bce");
  if (task.kind == TaskKind::multiclass) mix.classes = task.outputs;
  return augment::compose({movement(splits), jitters() ? augment::color_jitter(jitter_) : Transform(),
                           for_evaluation(task), erase_ > 0 ? augment::random_erasing(erase_) : Transform(),
                           mixes() ? augment::mix(mix) : Transform()});
}

Transform ImageKeys::movement(const Splits& splits) const {
  const std::vector<int64_t> shape = image_shape(splits.task, "augmenting");
  if (crop_ >= std::min(shape[1], shape[2])) {
    throw InputError("augment.crop is the padding, and ", crop_, " pixels could move an image of shape ",
                     at::IntArrayRef(shape), " out of view");
  }
  const Transform move = augment::compose(
      {resizes_crops_ ? augment::random_resized_crop(shape[1], shape[2], crop_box_) : Transform(),
       crop_ > 0 ? augment::random_crop(crop_) : Transform(), flip_ ? augment::random_flip() : Transform()});
  return move && has_target_per_pixel(splits) ? with_target_as_images(move, splits.target_shape) : move;
}

void ImageKeys::require_movable_targets(const Splits& splits) const {
  const Task& task = splits.task;
  if (!moves() || !task.has_targets || has_target_per_pixel(splits)) return;
  const std::vector<int64_t> shape = image_shape(task, "augmenting");
  if (task.kind == TaskKind::multiclass ? task.label_shape.empty() : task.outputs % (shape[1] * shape[2]) != 0) return;
  throw InputError("augment moves a target for each pixel only if its last two dimensions are the images', ", shape[1],
                   " and ", shape[2], ", but a sample's targets have shape ", at::IntArrayRef(splits.target_shape));
}

}  // namespace kindling::trainer::detail

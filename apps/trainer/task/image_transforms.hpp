#pragma once

#include <kindling/apps/trainer/section.hpp>
#include <kindling/apps/trainer/task/splits.hpp>
#include <kindling/engine/data/images/augment.hpp>

namespace kindling::trainer::detail {

/// A sample's channels, height and width. If it is no image, the error says that `user` needs one.
std::vector<int64_t> image_shape(const Task& task, const char* user);

/// "augment", "normalize", "mean" and "deviation", which any type of data may have.
class ImageKeys {
 public:
  ImageKeys() = default;
  explicit ImageKeys(Section& data);

  /// Each is null if there is nothing to do, and throws if the samples are not fit for it.
  [[nodiscard]] Transform for_training(const Splits& splits) const;
  [[nodiscard]] Transform for_evaluation(const Task& task) const;

  [[nodiscard]] bool resizes_crops() const noexcept { return resizes_crops_; }
  [[nodiscard]] bool mixes() const noexcept { return mix_.mixup + mix_.cutmix > 0; }
  /// Throws if crops or flips would leave a target for each pixel behind.
  void require_movable_targets(const Splits& splits) const;

 private:
  void read_augment(Section& section);
  [[nodiscard]] bool moves() const noexcept { return crop_ > 0 || flip_ || resizes_crops_; }
  [[nodiscard]] bool jitters() const noexcept {
    return jitter_.brightness + jitter_.contrast + jitter_.saturation + jitter_.hue > 0;
  }
  [[nodiscard]] Transform movement(const Splits& splits) const;

  int64_t crop_ = 0;
  bool resizes_crops_ = false;
  augment::BoxRanges crop_box_{};
  bool flip_ = false;
  augment::ColorJitter jitter_;
  double erase_ = 0;
  augment::MixOptions mix_;
  std::optional<std::string> preset_;
  std::optional<std::vector<double>> mean_;
  std::optional<std::vector<double>> deviation_;
};

}  // namespace kindling::trainer::detail

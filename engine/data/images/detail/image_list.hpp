#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kindling::detail {

/// The images in a folder and all folders below it.
struct ImageList {
  std::filesystem::path folder;
  /// Sorted, and each begins with `folder`.
  std::vector<std::filesystem::path> files{};
  /// What was passed over, a line each.
  std::vector<std::string> notes{};

  /// The names of the folders at the top that hold images, sorted.
  [[nodiscard]] std::vector<std::string> classes() const;
  /// Each file's place in `known`. Throws for a folder that is not there.
  [[nodiscard]] std::vector<int64_t> labels(const std::vector<std::string>& known) const;
};

/// Throws if there are none. With `in_classes`, images that lie in `folder` itself are passed over.
ImageList list_images(const std::filesystem::path& folder, bool in_classes);

struct ImageSplits {
  ImageList train;
  std::optional<std::filesystem::path> validation{};
  std::optional<std::filesystem::path> test{};
};

/// If the folders at the top are named as splits: the training images, and the other splits that have labels. Otherwise
/// all images are for training.
ImageSplits image_splits(ImageList all);

}  // namespace kindling::detail

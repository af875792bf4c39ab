#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <kindling/engine/data/images/images.hpp>

namespace kindling {

struct ImageFolderOptions {
  /// The side of the square that is cropped from the centre. The default is 224, or the images' own size if all have
  /// the same size and it is smaller.
  std::optional<int64_t> size{};
  /// The length that the short side is scaled to before cropping. The default is `size`.
  std::optional<int64_t> resize{};
  int64_t channels = 3;
  Backing backing = Backing::automatic;
  /// 8 or 16. The default is 16 if any image has that many.
  std::optional<int64_t> bits{};
  /// Whether a folder "train" beside a "val" or a "test" is the training data, and not a class.
  bool split_folders = true;
  /// Whether the data also has each image with its edges, for `with_whole_images`. A side of it is shrunk only if it is
  /// over 10/7 of `size`.
  bool keeps_whole = false;
};

struct ImageFolder {
  /// "input", delivered as float32 from 0 for black to 1 for white, and "target".
  Dataset data;
  /// The names of the targets 0, 1 and so on.
  std::vector<std::string> classes;
  /// One per row.
  std::vector<std::filesystem::path> files;
  ImageFormat format;
  /// Messages about the files that were skipped, one line each.
  std::vector<std::string> notes;
  /// The labelled splits beside "train", for `image_folder_like`.
  std::optional<std::filesystem::path> validation{};
  std::optional<std::filesystem::path> test{};
};

/// Reads the JPEG, PNG and WebP images in a folder that has a folder per class. Classes and files are sorted by name.
/// If the folder holds "train" with "val" or "test", it reads "train".
[[nodiscard]] ImageFolder image_folder(const std::filesystem::path& folder, const ImageFolderOptions& options = {});

/// Reads another such folder with the format and the classes of `training`. Throws for a class that is new.
[[nodiscard]] ImageFolder image_folder_like(const ImageFolder& training, const std::filesystem::path& folder,
                                            Backing backing = Backing::automatic);

/// Such rows for `augment::random_resized_crop`. If they have whole images, each lies in the top left corner of
/// "input", and "extent" has its height and width there, and the width of its pixels over their height.
[[nodiscard]] Dataset with_whole_images(const Dataset& rows);

}  // namespace kindling

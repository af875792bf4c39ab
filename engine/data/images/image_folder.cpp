#include <kindling/engine/data/images/image_folder.hpp>

#include <algorithm>
#include <utility>

#include <ATen/ops/tensor.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/data/images/detail/image_file.hpp>
#include <kindling/engine/data/images/detail/image_list.hpp>

namespace kindling {
namespace {

using detail::upright_size;

std::pair<int64_t, int64_t> default_size(const std::vector<std::filesystem::path>& files) {
  const ImageFormat usual;
  const auto own = upright_size(files.front());
  const bool keeps_own = own.first <= usual.height && own.second <= usual.width &&
                         std::ranges::all_of(files, [&](const auto& file) { return upright_size(file) == own; });
  return keeps_own ? own : std::pair(usual.height, usual.width);
}

int64_t default_bits(const std::vector<std::filesystem::path>& files) {
  const auto is_deep = [](const auto& file) {
    return detail::read_picture(file, detail::ImagePart::header).bits == 16;
  };
  return std::ranges::any_of(files, is_deep) ? 16 : 8;
}

ImageFolder read_listed(const detail::ImageList& list, const std::vector<std::string>& classes,
                        const ImageFormat& format, Backing backing, bool keeps_whole) {
  const at::Tensor labels = at::tensor(list.labels(classes), at::kLong);
  Dataset data = keeps_whole ? detail::read_cropped_and_whole(list.files, format, backing)
                             : Dataset{detail::image_column(read_images(list.files, format, backing))};
  data.add({"target", labels});
  return {data, classes, list.files, format, list.notes};
}

}  // namespace

ImageFolder image_folder(const std::filesystem::path& folder, const ImageFolderOptions& options) {
  detail::ImageSplits splits{detail::list_images(folder, /*in_classes=*/true)};
  if (options.split_folders) splits = detail::image_splits(std::move(splits.train));
  const detail::ImageList& list = splits.train;
  const auto [height, width] = options.size ? std::pair(*options.size, *options.size) : default_size(list.files);
  const ImageFormat format{options.channels, height, width, options.resize.value_or(std::min(height, width)),
                           options.bits ? *options.bits : default_bits(list.files)};
  ImageFolder images = read_listed(list, list.classes(), format, options.backing, options.keeps_whole);
  images.validation = splits.validation;
  images.test = splits.test;
  return images;
}

Dataset with_whole_images(const Dataset& rows) {
  if (detail::find_named(rows, detail::whole_pictures) == nullptr) return rows;
  Dataset result;
  for (Column column : rows) {
    if (column.name == "input") continue;
    if (column.name == detail::whole_pictures) column.name = "input";
    result.add(std::move(column));
  }
  return result;
}

ImageFolder image_folder_like(const ImageFolder& training, const std::filesystem::path& folder, Backing backing) {
  return read_listed(detail::list_images(folder, /*in_classes=*/true), training.classes, training.format, backing,
                     detail::find_named(training.data, detail::whole_pictures) != nullptr);
}

}  // namespace kindling

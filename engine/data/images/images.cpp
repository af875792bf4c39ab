#include <kindling/engine/data/images/images.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <mutex>

#include <ATen/Parallel.h>
#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/tensor.h>
#include <c10/core/InferenceMode.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/engine/base/error.hpp>
#include <kindling/engine/data/detail/mapped.hpp>
#include <kindling/engine/data/images/detail/image_file.hpp>

namespace kindling {
namespace {

constexpr int64_t max_side = 8192;

// BT.601's luma, in 16-bit fixed point.
template <class Value>
void make_grey(std::vector<Value>& pixels) {
  for (size_t i = 0; i < pixels.size() / 3; ++i) {
    pixels[i] = (19595U * pixels[3 * i] + 38470U * pixels[3 * i + 1] + 7471U * pixels[3 * i + 2] + 32768) >> 16;
  }
}

// [height, width, channels]: bytes that are the picture's own memory, or for 16 bits floats, which can be resized.
at::Tensor stored_pixels(detail::Picture& picture, const ImageFormat& format) {
  const bool is_deep = picture.bits == 16;
  if (picture.channels > format.channels) {
    is_deep ? make_grey(picture.deep_pixels) : make_grey(picture.pixels);
    picture.channels = 1;
  }
  const std::array shape{picture.height, picture.width, picture.channels};
  if (is_deep) return at::from_blob(picture.deep_pixels.data(), shape, at::kUInt16).to(at::kFloat);
  const at::Tensor bytes = at::from_blob(picture.pixels.data(), shape, at::kByte);
  return format.bits == 16 ? bytes.to(at::kFloat).mul_(65535 / 255) : bytes;
}

// Takes and returns [height, width, channels].
at::Tensor turned_upright(const at::Tensor& stored, int orientation) {
  at::Tensor pixels = orientation >= 5 ? stored.transpose(0, 1) : stored;
  const int mirrors = (orientation - 1) % 4;
  if (mirrors == 0) return pixels;
  return mirrors == 2 ? pixels.flip({0, 1}) : pixels.flip(mirrors == 1 ? 1 : 0);
}

// Takes and returns [1, channels, height, width].
at::Tensor resized_to(const at::Tensor& image, int64_t height, int64_t width, const ImageFormat& format) {
  if (height == image.size(2) && width == image.size(3)) return image;
  at::Tensor resized =
      at::_upsample_bicubic2d_aa(image, {height, width}, /*align_corners=*/false, std::nullopt, std::nullopt);
  return format.bits == 16 ? resized.round_().clamp_(0, 65535) : resized;
}

// Rounds as torchvision's Resize and CenterCrop do, so that published weights see what they were evaluated on.
at::Tensor centre_of(const at::Tensor& image, const std::filesystem::path& file, const ImageFormat& format) {
  int64_t height = image.size(2);
  int64_t width = image.size(3);
  const auto scale = [&](int64_t to, int64_t from) {
    height = image.size(2) * to / from;
    width = image.size(3) * to / from;
  };
  scale(format.resize, std::min(height, width));
  if (height < format.height) scale(format.height, image.size(2));
  if (width < format.width) scale(format.width, image.size(3));
  if (height * width > detail::most_image_pixels) {
    throw InputError(file.string(), ": the image is too narrow: resized it would be ", width, " x ", height);
  }
  const auto margin = [](int64_t spare) { return std::llrint(static_cast<double>(spare) / 2); };
  return resized_to(image, height, width, format)[0]
      .narrow(1, margin(height - format.height), format.height)
      .narrow(2, margin(width - format.width), format.width);
}

// Hands on each file's number and its upright image, as [1, channels, height, width], on several threads.
void for_each_image(std::span<const std::filesystem::path> files, const ImageFormat& format,
                    const std::function<void(int64_t, const at::Tensor&)>& take) {
  const int64_t count = std::ssize(files);
  // Files are taken in order, so all before a broken one are tried, and the same one is named every time.
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  int64_t first_broken = count;
  std::exception_ptr failure;
  at::parallel_for(0, std::min<int64_t>(count, at::get_num_threads()), 1, [&](int64_t /*begin*/, int64_t /*end*/) {
    for (int64_t index = next++; index < count; index = next++) {
      try {
        detail::Picture picture = detail::read_picture(
            files[index], format.bits == 16 ? detail::ImagePart::deep_pixels : detail::ImagePart::pixels);
        const at::Tensor stored = stored_pixels(picture, format);
        take(index, turned_upright(stored, picture.orientation).contiguous().unsqueeze(0).permute({0, 3, 1, 2}));
      } catch (...) {
        next = count;
        const std::scoped_lock lock(mutex);
        if (index < first_broken) failure = std::current_exception();
        first_broken = std::min(first_broken, index);
      }
    }
  });
  if (failure) std::rethrow_exception(failure);
}

at::Tensor room_for_images(size_t count, const ImageFormat& format, Backing backing) {
  detail::require_valid(format);
  return detail::allocate({static_cast<int64_t>(count), format.channels, format.height, format.width},
                          format.bits == 16 ? at::kInt : at::kByte, backing);
}

// Whole images of any size, on canvases of one size.
struct Canvases {
  Canvases(std::span<const std::filesystem::path> files, const ImageFormat& cropped, Backing backing)
      : format(cropped) {
    detail::require_valid(cropped);
    const std::pair most(std::min(max_side, cropped.height * 10 / 7), std::min(max_side, cropped.width * 10 / 7));
    format.height = format.width = 1;
    format.resize = 0;
    for (auto file = files.begin(); file != files.end() && std::pair(format.height, format.width) != most; ++file) {
      const auto [height, width] = detail::upright_size(*file);
      format.height = std::clamp(height, format.height, most.first);
      format.width = std::clamp(width, format.width, most.second);
    }
    pixels = room_for_images(files.size(), format, backing);
    extents = at::empty({std::ssize(files), 3}, at::kFloat);
  }

  void set(int64_t index, const at::Tensor& image) const {
    const int64_t height = std::min(image.size(2), format.height);
    const int64_t width = std::min(image.size(3), format.width);
    pixels[index].zero_().narrow(1, 0, height).narrow(2, 0, width).copy_(resized_to(image, height, width, format)[0]);
    const double stretch = static_cast<double>(image.size(3) * height) / static_cast<double>(image.size(2) * width);
    extents[index].copy_(at::tensor({static_cast<double>(height), static_cast<double>(width), stretch}));
  }

  ImageFormat format;
  at::Tensor pixels;
  at::Tensor extents;
};

}  // namespace

void detail::require_valid(const ImageFormat& format) {
  if (format.channels != 1 && format.channels != 3) {
    throw InputError("images have 1 or 3 channels, not ", format.channels);
  }
  if (format.bits != 8 && format.bits != 16) throw InputError("images have 8 or 16 bits, not ", format.bits);
  const int64_t short_side = std::min(format.height, format.width);
  if (short_side < 1 || std::max({format.height, format.width, format.resize}) > max_side) {
    throw InputError("the images' size and resize must be between 1 and ", max_side);
  }
  if (format.resize != 0 && format.resize < short_side) {
    throw InputError("resize is ", format.resize, ", but must be at least the size that is cut out, ", short_side);
  }
}

Column detail::image_column(const at::Tensor& pixels) {
  return {"input", pixels, at::kFloat, pixels.scalar_type() == at::kByte ? 255.0 : 65535.0};
}

std::pair<int64_t, int64_t> detail::upright_size(const std::filesystem::path& file) {
  const Picture picture = read_picture(file, ImagePart::header);
  return picture.orientation >= 5 ? std::pair(picture.width, picture.height) : std::pair(picture.height, picture.width);
}

at::Tensor read_images(std::span<const std::filesystem::path> files, const ImageFormat& format, Backing backing) {
  const c10::InferenceMode as_on_the_other_threads(false);
  at::Tensor images = room_for_images(files.size(), format, backing);
  for_each_image(files, format, [&](int64_t index, const at::Tensor& image) {
    images[index].copy_(centre_of(image, files[index], format));
  });
  return images;
}

Dataset detail::without_whole_images(const Dataset& rows) {
  Dataset rest;
  for (const Column& column : rows) {
    if (column.name != whole_pictures && column.name != picture_extent) rest.add(column);
  }
  return find_named(rows, whole_pictures) != nullptr ? rest : rows;
}

Dataset detail::read_cropped_and_whole(std::span<const std::filesystem::path> files, const ImageFormat& format,
                                       Backing backing) {
  const c10::InferenceMode as_on_the_other_threads(false);
  const at::Tensor cropped = room_for_images(files.size(), format, backing);
  const Canvases whole(files, format, backing);
  for_each_image(files, format, [&](int64_t index, const at::Tensor& image) {
    cropped[index].copy_(centre_of(image, files[index], format));
    whole.set(index, image);
  });
  Column edges = image_column(whole.pixels);
  edges.name = whole_pictures;
  return {image_column(cropped), edges, {picture_extent, whole.extents}};
}

}  // namespace kindling
